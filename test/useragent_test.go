package test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// An ssoInstall is an installation with an identity provider. Its workloads are under dev.test.
type ssoInstall struct {
	*install
	provider *rig.Provider
	public   string
}

// newSSOInstall starts `warrend up`, or with replicas two control planes and two gateways.
// Its console is on another site than its workloads.
func newSSOInstall(t *testing.T, replicas bool, flags ...string) ssoInstall {
	t.Helper()
	return newSSOInstallAt(t, "localhost", replicas, flags...)
}

func newSSOInstallAt(t *testing.T, host string, replicas bool, flags ...string) ssoInstall {
	t.Helper()
	r := rigtest.New(t)
	provider, err := rig.StartProvider()
	must.Do(t, err)
	t.Cleanup(provider.Close)
	site, err := r.NewSite(10)
	must.Do(t, err)
	c := ssoInstall{provider: provider, public: fmt.Sprintf("https://%s:%d", host, site.HTTPSPort)}
	if slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--oidc-allowed-") }) {
		flags = append(flags, "--oidc-allow-everyone=false")
	}
	options := rig.Options{Site: site, Flags: slices.Concat(provider.Flags, []string{"--domain", "dev.test", "--public-url", c.public}, flags)}
	if !replicas {
		c.install = upWith(t, r, options)
		c.cli.Env = append(c.cli.Env, "WARREN_SERVER=https://"+c.entry.Addr(site.HTTPSPort), "WARREN_TOKEN="+tokenIn(t, site.Config))
		return c
	}
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	cluster, err := r.NewCluster(etcd.URL, options)
	must.Do(t, err)
	c.install = &install{t: t, rig: r, cli: cluster.CLI, cluster: cluster, transport: "websocket"}
	// Each gateway knows only its own control plane.
	var all []*rig.ControlPlane
	for i, gateway := range []**rig.Gateway{&c.agentGateway, &c.entry} {
		cp, err := cluster.AddControlPlane(rig.Options{})
		must.Do(t, err)
		all, cluster.ControlPlanes = append(all, cp), []*rig.ControlPlane{cp}
		*gateway = c.addGateway(fmt.Sprint("127.0.0.", i+1))
	}
	cluster.ControlPlanes = all
	return c
}

func tokenIn(t *testing.T, config string) string {
	t.Helper()
	content, err := os.ReadFile(config)
	must.Do(t, err)
	return regexp.MustCompile(`token: (\S+)`).FindStringSubmatch(string(content))[1]
}

// as returns a browser that has signed in.
func (c ssoInstall) as(person rig.Person) *userAgent {
	c.t.Helper()
	s := c.userAgent()
	c.provider.SignInAs(person)
	must.Do(c.t, s.open(c.public+"/auth/login").hasStatus(http.StatusOK))
	return s
}

// A userAgent keeps cookies and follows redirects as a browser does. Each of its requests
// goes to another gateway than the last.
type userAgent struct {
	*http.Client
	t *testing.T
	// redirects lists the URLs that the client was redirected to.
	redirects []string
}

func (in *install) userAgent() *userAgent {
	in.t.Helper()
	s := &userAgent{Client: in.client(), t: in.t}
	s.Jar, _ = cookiejar.New(nil)
	s.CheckRedirect = func(r *http.Request, earlier []*http.Request) error {
		s.redirects = append(s.redirects, r.URL.String())
		if len(earlier) > 20 {
			return fmt.Errorf("too many redirects: %s", strings.Join(s.redirects, "\n"))
		}
		return nil
	}
	var turn atomic.Int64
	transport, gateways := transportOf(s.Client), in.gateways()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if strings.HasPrefix(addr, "127.0.0.1:") { // The provider.
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		return gateways[int(turn.Add(1))%len(gateways)].DialContext(ctx, network, addr)
	}
	return s
}

// open loads a page.
func (s *userAgent) open(url string, headers ...string) reply {
	return s.get(url, append(headers, "Upgrade-Insecure-Requests", "1", "Accept", "text/html")...)
}

// get is a script's request.
func (s *userAgent) get(url string, headers ...string) reply {
	return fetch(s.t.Context(), s.Client, url, headers...)
}

// submit posts a form.
func (s *userAgent) submit(to string, form url.Values, headers ...string) reply {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, to, strings.NewReader(form.Encode()))
	must.Do(s.t, err)
	req.Header = header(append(headers, "Content-Type", "application/x-www-form-urlencoded", "Accept", "text/html")...)
	return read(s.Do(req))
}

// whoAmI asks the API as the console does.
func (s *userAgent) whoAmI(public string) reply {
	return s.get(public+"/providers/Warren.Core/me?api-version=2026-12-01", "X-Warren-Console", "1")
}

// cookies returns the Cookie header for a URL.
func (s *userAgent) cookies(address string) string {
	u, err := url.Parse(address)
	must.Do(s.t, err)
	var pairs []string
	for _, cookie := range s.Jar.Cookies(u) {
		pairs = append(pairs, cookie.String())
	}
	return strings.Join(pairs, "; ")
}

// lastRedirect returns the last redirect URL that contains text.
func (s *userAgent) lastRedirect(text string) string {
	s.t.Helper()
	for _, address := range slices.Backward(s.redirects) {
		if strings.Contains(address, text) {
			return address
		}
	}
	s.t.Fatalf("%s is not in %q", text, s.redirects)
	return ""
}
