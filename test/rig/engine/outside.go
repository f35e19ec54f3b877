//go:build linux

package engine

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// The names of Outside. Any other under example.test leads there too.
const (
	Registry = "registry.example.test"
	// PrivateRegistry has the same images, for Username and Password only.
	PrivateRegistry = "private.example.test"
	GitHost         = "git.example.test"
)

// The login of PrivateRegistry and of private repositories.
const (
	Username = "alice"
	Password = "correct-horse"
)

// caBundle is replaced by the one certificate of Outside, so that the engine and Warren trust it.
const caBundle = "/etc/ssl/certs/ca-certificates.crt"

func (e *Engine) startOutside() (err error) {
	if e.Lab, err = netlab.New(); err != nil {
		return err
	}
	if e.Outside, err = e.Lab.AddHost(); err != nil {
		return err
	}
	if err := netlab.RunIP(nil, "route add default via "+e.Outside.IP); err != nil {
		return err
	}
	return errors.Join(e.serveDNS(), e.startRegistry(), e.startGit(), e.serveWeb())
}

func (e *Engine) serveDNS() error {
	server := &dns.Server{Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply, question := new(dns.Msg).SetReply(query), query.Question[0]
		reply.RecursionAvailable = true
		if !strings.HasSuffix(question.Name, ".example.test.") {
			reply.Rcode = dns.RcodeNameError
		} else if question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(e.Outside.IP)}}
		}
		_ = w.WriteMsg(reply) // The client asks again.
	})}
	err := e.Outside.Do(func() (err error) {
		server.PacketConn, err = net.ListenPacket("udp4", e.Outside.IP+":53")
		return err
	})
	if err != nil {
		return err
	}
	go server.ActivateAndServe() //nolint:errcheck // It ends with the process.

	_ = os.Remove("/etc/resolv.conf") // It may be a link.
	return writeFiles("/etc", map[string]string{"resolv.conf": "nameserver " + e.Outside.IP + "\n"})
}

func (e *Engine) startRegistry() error {
	config, err := e.rig.WriteFile("registry.yaml", []byte(`{version: 0.1, log: {level: error, accesslog: {disabled: true}},
  storage: {filesystem: {rootdirectory: `+filepath.Join(e.rig.Dir, "registry")+`}}, http: {addr: ":5000", relativeurls: true}}`))
	if err == nil {
		_, err = e.rig.Start(rig.Command{Host: e.Outside.Host, Program: "docker-registry", Args: []string{"serve", config}})
	}
	if err != nil {
		return err
	}
	return e.awaitPort("5000")
}

func (e *Engine) awaitPort(port string) error {
	return rig.Poll(rig.Timeout, func() error {
		conn, err := net.Dial("tcp", net.JoinHostPort(e.Outside.IP, port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// serveWeb serves HTTP and HTTPS. A name that has no other use answers "outside".
func (e *Engine) serveWeb() error {
	registry, git := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Outside.IP + ":5000"}), e.gitHandler()
	mux := http.NewServeMux()
	mux.Handle(Registry+"/", registry)
	mux.Handle(PrivateRegistry+"/", withLogin(registry))
	mux.Handle(GitHost+"/", git)
	mux.Handle(GitHost+"/private/", withLogin(git))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("outside\n")) })

	certificate, err := trustedCertificate()
	plain, errPlain := e.Outside.Listen(e.Outside.IP + ":80")
	secure, errSecure := e.Outside.Listen(e.Outside.IP + ":443")
	if err := errors.Join(err, errPlain, errSecure); err != nil {
		return err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: rig.Timeout, ErrorLog: log.New(io.Discard, "", 0)}
	for _, l := range []net.Listener{plain, tls.NewListener(secure, &tls.Config{Certificates: []tls.Certificate{certificate}})} {
		go server.Serve(l) //nolint:errcheck // It ends with the process.
	}
	return nil
}

func withLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != Password { // Git hosts take a token with any name.
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func trustedCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "example.test"}, DNSNames: []string{"*.example.test"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err == nil {
		err = writeFiles("/", map[string]string{caBundle: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))})
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
