package test

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestBuiltInCA(t *testing.T) {
	t.Parallel()
	in := up(t, "--domain", "ws.localhost")
	w := in.expose(publicHTTP("web", serveText(t, "web")))
	url := w.httpsURL("web")
	for protocol, client := range map[string]*http.Client{"HTTP/1.1": in.client(), "HTTP/2.0": in.http2Client()} {
		got := fetch(t.Context(), client, url)
		must.Do(t, got.hasBody("web"))
		rigtest.Expect(t, "the protocol", got.Proto, protocol)
	}
}

// OpenSSL is stricter than Go: it takes no wildcard for a top-level domain,
// such as *.localhost.
func TestCurl(t *testing.T) {
	t.Parallel()
	curl := rigtest.Need(t, "curl")
	for _, domain := range []string{"localhost", "ws.localhost"} {
		t.Run(domain, func(t *testing.T) {
			t.Parallel()
			in := up(t, "--domain", domain)
			w := in.expose(privateHTTP("web", serveText(t, "web")))
			url := w.httpsURL("web")
			c := rig.Command{Program: curl, Args: []string{
				"-q", "-sS", "--resolve", strings.TrimPrefix(url, "https://") + ":127.0.0.1",
				"-H", "Warren-Token: " + in.token("user", "alice"), url,
			}}
			refused(t, in.rig, c, "certificate")
			c.Args = append(c.Args, "--cacert", in.entry.CAFile)
			out, err := in.rig.Output(c)
			must.Do(t, err)
			rigtest.Expect(t, "the body", out, "web")
		})
	}
}

func TestOwnCertificateIsReloaded(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	ca := newCA(t, r)
	names := x509.Certificate{DNSNames: []string{"localhost", "*.localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	first, second := newCert(t, r, ca, names), newCert(t, r, ca, names)
	in := upWith(t, r, rig.Options{Flags: []string{"--tls-cert", first.certFile, "--tls-key", first.keyFile}})
	// The client configuration that warrend wrote must work as it is.
	w := in.declare(publicHTTP("web", serveHTTP(t, mirror)))
	in.entry.CAFile = ca.certFile
	w.connect(w.direct())
	serves := func(want *cert) error {
		got := in.get(w.httpsURL("web"))
		if err := got.hasStatus(http.StatusOK); err != nil {
			return err
		}
		return equal("the certificate", got.TLS.PeerCertificates[0].Subject.CommonName, want.Leaf.Subject.CommonName)
	}
	must.Do(t, serves(first))
	socket := in.webSocket(w.httpsURL("web"))

	// Between the two renames the files do not match, and the old pair serves.
	must.Do(t, os.Rename(second.certFile, first.certFile))
	must.Do(t, in.entry.WaitLog("WARN", "certificate"))
	must.Do(t, serves(first))
	must.Do(t, os.Rename(second.keyFile, first.keyFile))
	rigtest.Eventually(t, func() error { return serves(second) })
	must.Do(t, echo(socket))
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)

	_, err := r.Up(rig.Options{Flags: []string{"--tls-cert", first.certFile, "--tls-key", ca.keyFile}})
	mentions(t, fmt.Sprint(err), "exit status 1", "does not match")
}

func TestResponsesAreKeptFromOthers(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	ca := newCA(t, r)
	own := newCert(t, r, ca, x509.Certificate{DNSNames: []string{"localhost", "*.localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	app := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Cache-Control", "public, max-age=3600")
	})
	for hsts, flags := range map[string][]string{"": nil, "max-age=31536000": {"--tls-cert", own.certFile, "--tls-key", own.keyFile}} {
		in := upWith(t, r, rig.Options{Flags: flags})
		if flags != nil {
			in.entry.CAFile = ca.certFile
		}
		w, token := in.expose(publicHTTP("open", app), privateHTTP("closed", app)), in.token("user", "alice")
		for url, want := range map[string]string{
			"http://" + strings.TrimSuffix(strings.TrimPrefix(w.httpsURL("open"), "https://"), fmt.Sprint(in.entry.HTTPSPort)) + fmt.Sprint(in.entry.HTTPPort): "session=1|public, max-age=3600|",
			w.httpsURL("open"):   "session=1; Secure|public, max-age=3600|" + hsts,
			w.httpsURL("closed"): "session=1; Secure|private, max-age=3600|" + hsts,
		} {
			got := in.get(url, "Warren-Token", token)
			must.Do(t, got.hasStatus(http.StatusOK))
			h := got.Header.Get
			rigtest.Expect(t, url, h("Set-Cookie")+"|"+h("Cache-Control")+"|"+h("Strict-Transport-Security"), want)
		}
		// That would bind every other program on localhost to HTTPS too.
		console := in.get(fmt.Sprint("https://localhost:", in.entry.HTTPSPort))
		must.Do(t, console.hasStatus(http.StatusOK))
		rigtest.Expect(t, "HSTS on localhost", console.Header.Get("Strict-Transport-Security"), "")
	}
}
