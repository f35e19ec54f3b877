package restapi

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/clientconfig"
)

// The calls themselves are tested against the real API, in controlplane/api.
// Here are the faults that it does not produce.

func newClient(t *testing.T, config clientconfig.Config) *Client {
	t.Helper()
	client, err := NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// scripted returns a client whose nth request gets the nth handler, or the last.
func scripted(t *testing.T, handlers ...http.HandlerFunc) (*Client, *atomic.Int64) {
	t.Helper()
	requests := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return newClient(t, clientconfig.Config{Server: server.URL, Token: "t"}), requests
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestIdempotentCallsAreRetried(t *testing.T) {
	for _, fault := range []http.HandlerFunc{hangUp, reply(503, "away")} {
		client, _ := scripted(t, fault, reply(200, `{"properties": {"spec": {"owner": "alice"}}}`))
		if agent, err := client.Get(t.Context(), "default", "a"); err != nil || agent.Spec.Owner != "alice" {
			t.Errorf("got %v, %v", agent, err)
		}
	}

	client, _ := scripted(t, hangUp, reply(204, ""))
	if w, err := client.WriteResource(t.Context(), http.MethodDelete, RDEAgentPath("default", "a"), nil, WriteOptions{}); w.Change != Removed || err != nil {
		t.Errorf("a delete whose first answer was lost: got %v, %v", w.Change, err)
	}

	client, _ = scripted(t, reply(503, "the control plane is away"))
	if _, err := client.Get(t.Context(), "default", "a"); err == nil || !strings.Contains(err.Error(), "the control plane is away") {
		t.Errorf("a lasting fault: got %v", err)
	}
}

func TestATokenIsNeverRequestedTwice(t *testing.T) {
	client, requests := scripted(t, hangUp, reply(200, `{"token": "second"}`))
	if _, err := client.CreateAgentToken(t.Context(), "default", "a"); !errors.Is(err, ErrUnreachable) || requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestAnswersOfOtherServers(t *testing.T) {
	for _, handler := range []http.HandlerFunc{reply(200, "<html>"), reply(404, `{"error": "no"}`), reply(307, "")} {
		client, requests := scripted(t, handler)
		_, err := client.WriteResource(t.Context(), http.MethodDelete, RDEAgentPath("default", "a"), nil, WriteOptions{})
		if err == nil || !strings.Contains(err.Error(), "check the server's URL") || requests.Load() != 1 {
			t.Errorf("got %v after %d requests", err, requests.Load())
		}
	}
	client, _ := scripted(t, reply(200, `{"value": [], "nextLink": "/?$skipToken=same"}`))
	if _, err := client.ListResources(t.Context(), RDEAgentPath("", "")); err == nil {
		t.Error("a list that loops was accepted")
	}
}

func TestServerURL(t *testing.T) {
	for server, want := range map[string]string{
		"https://a.example/": "https://a.example", "wss://a.example/ws": "https://a.example", "ws://[::1]:8080/ws/": "http://[::1]:8080",
	} {
		if got := newClient(t, clientconfig.Config{Server: server}).Server().String(); got != want {
			t.Errorf("%s: got %s, want %s", server, got, want)
		}
	}
	for _, config := range []clientconfig.Config{{Server: "a.example:8080"}, {Server: "http://a.example", Token: "a\nb"}, {Server: "http://a.example", CA: "?"}} {
		if _, err := NewClient(config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

func TestTLSThroughAProxy(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"warren.test"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(reply(200, `{"token": "made"}`))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.StartTLS()
	defer server.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "warren.test:443" || r.Header.Get("Proxy-Authorization") != "Basic dTpw" {
			t.Errorf("the proxy got %s %s with %v", r.Method, r.Host, r.Header)
		}
		upstream, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Error(err)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, client)
			upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	}))
	defer proxy.Close()
	via := "http://u:p@" + proxy.Listener.Addr().String()
	for name, value := range map[string]string{"HTTPS_PROXY": via, "https_proxy": via, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}

	// Only the proxy knows this name.
	config := clientconfig.Config{Server: "https://warren.test", Token: "pasted\r\n"}
	_, err = newClient(t, config).CreateUserToken(t.Context(), "alice", false, 0)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted {
		t.Errorf("without the CA: got %v", err)
	}
	config.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	if token, err := newClient(t, config).CreateUserToken(t.Context(), "alice", false, 0); token != "made" || err != nil {
		t.Errorf("with the CA: got %q, %v", token, err)
	}
}
