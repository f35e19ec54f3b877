package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func exactHost(t *testing.T, in *install) {
	w := in.expose(publicHTTP("app", serveHTTP(t, mirror)))
	name := "user-alice-" + w.name + ".localhost"
	for _, host := range []string{
		w.host("app"),
		"app." + name,
		"app." + name + ":1234",
		"APP." + strings.ToUpper(name) + ".:80",
		"app--" + name,
	} {
		rigtest.Expect(t, "Host", in.get(w.url("app"), "Host", host).mirroredRequest(t).Host, host)
	}
	got := fetch(t.Context(), in.http2Client(), w.httpsURL("app")).mirroredRequest(t)
	rigtest.Expect(t, "Host over HTTP/2", "https://"+got.Host, w.httpsURL("app"))

	// The app refuses a WebSocket whose Origin is not its Host.
	in.webSocket(w.url("app"))
	in.webSocket(w.httpsURL("app"))
}

func forwardedHeaders(t *testing.T, in *install) {
	w := in.expose(publicHTTP("app", serveHTTP(t, mirror)))
	var forged []string
	for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Real-Ip", "Forwarded"} {
		forged = append(forged, name, "forged")
	}
	// A header that Connection names is dropped by proxies, which must not hit ours.
	dropped := []string{"Connection", "X-Forwarded-For, X-Forwarded-Host, X-Forwarded-Proto"}

	client := in.clientFrom("127.0.0.9")
	for _, address := range []string{w.url("app"), w.httpsURL("app")} {
		scheme, host, _ := strings.Cut(address, "://")
		variants := [][]string{nil, forged, dropped}
		if in.envoy != nil { // It refuses the last outright.
			must.Do(t, fetch(t.Context(), client, address, dropped...).hasStatus(http.StatusBadRequest))
			variants = variants[:2]
		}
		for _, headers := range variants {
			got := fetch(t.Context(), client, address, headers...).mirroredRequest(t).Header
			for name, want := range map[string]string{"X-Forwarded-For": "127.0.0.9", "X-Forwarded-Host": host, "X-Forwarded-Proto": scheme} {
				rigtest.Expect(t, name, strings.Join(got[name], ", "), want)
			}
			if strings.Contains(fmt.Sprint(got), "forged") {
				t.Errorf("a forged header reached the app: %v", got)
			}
		}
	}
}

func rewriteHost(t *testing.T, in *install) {
	port := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host != "localhost" {
			http.Error(w, "blocked host", http.StatusTeapot)
			return
		}
		mirror(w, r)
	})
	rewritten := publicHTTP("rewritten", port)
	rewritten.RewriteHost = true
	w := in.expose(publicHTTP("plain", port), rewritten)

	must.Do(t, in.get(w.url("plain")).hasStatus(http.StatusTeapot))
	got := in.get(w.url("rewritten")).mirroredRequest(t)
	rigtest.Expect(t, "Host", got.Host, fmt.Sprint("localhost:", port))
	rigtest.Expect(t, "X-Forwarded-Host", got.Header.Get("X-Forwarded-Host"), w.host("rewritten"))
	in.webSocket(w.url("rewritten"))

	// Rewriting another site's Origin would switch the app's own check off.
	const stranger = "https://other.example"
	rigtest.Expect(t, "a stranger's Origin", in.get(w.url("rewritten"), "Origin", stranger).mirroredRequest(t).Header.Get("Origin"), stranger)
}

// flusher sends each write at once.
type flusher struct{ http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	return n, errors.Join(err, http.NewResponseController(f.ResponseWriter).Flush())
}

// The test writes each part only after reading the last, so buffering hangs it.
func streaming(t *testing.T, in *install) {
	writers := make(chan io.Writer, 1)
	w := in.expose(publicHTTP("app", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		_ = http.NewResponseController(w).Flush()
		reader, writer := io.Pipe()
		writers <- writer
		go func() {
			<-r.Context().Done()
			reader.Close()
		}()
		_, _ = io.Copy(flusher{w}, reader)
	})))

	streams := map[io.Writer]io.Reader{}
	for _, contentType := range []string{"text/event-stream", "application/octet-stream"} {
		for address, client := range map[string]*http.Client{w.url("app"): in.client(), w.httpsURL("app"): in.http2Client()} {
			body := stream(t, client, address, "Accept", contentType)
			streams[<-writers] = body
		}
	}
	// The long pause outlasts the time limits on headers and on waiting for an
	// agent, and the 15 s that Envoy gives a route by default.
	for _, pause := range []time.Duration{0, 0, 16 * time.Second} {
		time.Sleep(pause)
		for app, body := range streams {
			must.Do(t, checkDelivery(app, body))
		}
	}
}

func exactTarget(t *testing.T, in *install) {
	w := in.expose(publicHTTP("app", serveHTTP(t, mirror)))
	for _, target := range []string{
		"/a%2Fb//c/../d?x=%20;y",
		"//double", "/./dot/", "/%41%2f%7e", "/empty?", "/?b=2&a=1&a=%zz", "/a;b=c/[d]@e", `/a|b^c/{d}`, "/ws",
	} {
		got := in.raw("GET " + target + " HTTP/1.1\r\nHost: " + w.host("app") + "\r\n\r\n").mirroredRequest(t)
		rigtest.Expect(t, "the target", got.Target, target)
	}
	const target = "/a%2Fb//c/../d?x=%20;y"
	rigtest.Expect(t, "the target over HTTP/2", fetch(t.Context(), in.http2Client(), w.httpsURL("app")+target).mirroredRequest(t).Target, target)
}

func redirect(t *testing.T, in *install) {
	const location = "/else%2Fwhere//../?x=%20;y"
	w := in.expose(publicHTTP("app", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusFound)
		}
	})))
	got := in.get(w.url("app"))
	must.Do(t, got.hasStatus(http.StatusFound))
	rigtest.Expect(t, "Location", got.Header.Get("Location"), location)
}

func appCredentials(t *testing.T, in *install) {
	const setCookie = `session="a b"; Path=/; HttpOnly`
	port := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", setCookie)
		mirror(w, r)
	})
	w := in.expose(privateHTTP("private", port), publicHTTP("public", port))
	token := in.token("user", "alice")
	for _, service := range []string{"private", "public"} {
		r := in.get(w.url(service), "Warren-Token", token, "Authorization", "Bearer the-apps-own",
			"Cookie", `a=1; warren_session=x; json={"k":"v, w"}; __Host-warren_session=y; my_warren_z=2`)
		got := r.mirroredRequest(t).Header
		rigtest.Expect(t, "Authorization", got.Get("Authorization"), "Bearer the-apps-own")
		rigtest.Expect(t, "Cookie", strings.Join(got["Cookie"], "; "), `a=1; json={"k":"v, w"}; my_warren_z=2`)
		rigtest.Expect(t, "Set-Cookie", r.Header.Get("Set-Cookie"), setCookie)
		for name := range got {
			if strings.HasPrefix(name, "Warren") || strings.Contains(got.Get(name), token) {
				t.Errorf("the %s app got the header %s", service, name)
			}
		}
	}
}

func ipv6Only(t *testing.T, in *install) {
	needAddress(t, "::1")
	// Reserved ports, so that nothing else has them on 127.0.0.1.
	first := in.ports(2)
	web, _ := listen(t, fmt.Sprint("[::1]:", first))
	serveHTTPOn(t, web, text("over IPv6"))
	tcp, _ := listen(t, fmt.Sprint("[::1]:", first+1))
	go accept(tcp, echoBack)

	w := in.expose(publicHTTP("web", first), tcpService("echo", first+1))
	must.Do(t, in.get(w.url("web")).hasBody("over IPv6"))
	dialEcho(t, w.addr("echo"))
}

// The names differ only in their last character, which shortening cuts off.
func longestNames(t *testing.T, in *install) {
	owner := strings.Repeat("o", 254-len("@example.com")) + "@example.com"
	long := func(last string) string { return strings.Repeat("n", 62) + last }
	bodies := map[string]string{}
	for _, name := range []string{long("a"), long("b")} {
		var services []rig.Service
		for _, service := range []string{long("x"), long("y")} {
			services = append(services, publicHTTP(service, serveText(t, name+"/"+service)))
		}
		must.Do(t, in.cli.Apply(rig.Manifest(name, owner, services...)))
		w := &workload{install: in, name: name, agentToken: in.token("agent", name)}
		w.connect(w.direct())
		for _, s := range w.status.Status.Services {
			bodies[s.URL], bodies[s.HTTPSURL] = name+"/"+s.Name, name+"/"+s.Name
		}
	}
	rigtest.Expect(t, "the number of distinct URLs", len(bodies), 8)

	// The client checks each HTTPS host against the gateway's certificate.
	for address, body := range bodies {
		u, err := url.Parse(address)
		must.Do(t, err)
		labels := strings.Split(u.Hostname(), ".")
		if u.Scheme == "https" && len(labels) != 2 {
			t.Errorf("*.localhost does not cover %s", u.Host)
		}
		for _, label := range labels {
			if len(label) > 63 || strings.Trim(label, "-") != label {
				t.Errorf("%q is not a DNS label", label)
			}
		}
		rigtest.Eventually(t, func() error { return in.get(address).hasBody(body) })
	}
}
