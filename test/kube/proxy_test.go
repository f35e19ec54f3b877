//go:build e2e && linux

package kube

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// The proxy says that all its clients come from here, a documentation address.
const proxiedClient = "192.0.2.7"

// behindProxy puts HAProxy in front of the public Service, to end TLS with a
// certificate of its own as an Ingress or a cloud's load balancer does.
func behindProxy(t *testing.T, persistent workspace) {
	s := persistent.site
	port := must.Get(s.rig.Ports(1))(t)
	server := fmt.Sprint("https://localhost:", port)
	public := net.JoinHostPort(s.balancer, fmt.Sprint(port)) // The Service takes the public URL's port.
	probe := must.Get(net.Dial("udp", public))(t)            // This sends nothing.
	probe.Close()
	s.upgrade(t, `domain="dev.localhost",publicService.endsTLS=true`, fmt.Sprintf(`publicURL=%q,trustedProxies=["%s/32"]`, server, probe.LocalAddr().(*net.UDPAddr).IP))

	chain, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, []string{"*.dev.localhost"})
	must.Do(t, err)
	config := must.Get(s.rig.WriteFile("haproxy.cfg", fmt.Appendf(nil, `
defaults
    mode http
    timeout connect 10s
    timeout client 1m
    timeout server 1m
listen warren
    bind %s ssl crt %s
    http-request set-header X-Forwarded-Proto https
    http-request set-header X-Forwarded-For %s
    server gateways %s
`, rig.Loopback(port), must.Get(s.rig.WriteFile("proxy.pem", append(key, chain...)))(t), proxiedClient, public)))(t)
	proxy := must.Get(s.rig.Start(rig.Command{Program: "haproxy", Args: []string{"-db", "-f", config}}))(t)
	t.Cleanup(proxy.Kill)
	caFile := must.Get(s.rig.WriteFile("ca.pem", chain))(t)
	web := httpsClient(rig.Loopback(port), chain)

	// The administrator's configuration names the new URL, and the old token.
	admin := s.kubectl(t, "get", "secret", release+"-admin", "-n", releaseNamespace, "-o", "go-template={{.data.config | base64decode}}")
	must.Do(t, mentions(admin, server))
	cli := s.rig.CLI(rig.Host{}, must.Get(s.rig.WriteFile("config", []byte(admin)))(t))
	cli.Env = append(cli.Env, "WARREN_CA_FILE="+caFile)
	eventually(t, "warren logs through the proxy", func() error {
		out, err := cli.Output("logs", persistent.name, "-n", persistent.namespace)
		return errors.Join(proxy.Alive(), err, mentions(out, "workspace started"))
	})

	laptop := s.declareLaptop(t, "proxied", "owner")
	laptop.runAgent(t, rig.Agent{Server: server, CAFile: caFile, Token: laptop.agentToken(t, cli)})
	files := laptop.ready(t).Service("files").URL
	must.Do(t, equal("the URL", files, fmt.Sprint("https://files--user-alice-proxied.dev.localhost:", port)))
	alice := must.Get(cli.Token("user", "alice"))(t)
	eventually(t, "the laptop's files", func() error {
		origin, err := fetch(t.Context(), web, files+"/forwarded", alice, http.StatusOK)
		return errors.Join(err, mentions(origin, "https "+proxiedClient))
	})

	// A pod's agent and its TCP port do not pass the proxy, and still work.
	a := persistent.ready(t)
	eventually(t, "the keeper", func() error {
		_, err := fetch(t.Context(), web, a.Service("files").URL+"/host", "", http.StatusOK)
		return errors.Join(err, persistent.checkSSH(a.Service("ssh").Port, s.keyFile))
	})
}
