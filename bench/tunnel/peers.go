package tunnel

import (
	"bytes"
	"crypto/rand"
	"embed"
	"fmt"
	"slices"
	"text/template"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

//go:embed peers
var peerFiles embed.FS

// peerSettings are what the two ends of a peer are set up from.
type peerSettings struct {
	t *harness.Trial
	// Front is set for the end that users connect to, on TCP and HTTP.
	Front         bool
	TCP, HTTP     int
	ToTCP, ToHTTP int
	// Link and SecondLink are ports for use between the ends.
	Link, SecondLink      int
	Host, Token, Protocol string
	Multiplex             bool
	// Identity is a file with a certificate for 127.0.0.1 and its key, and CA that of its issuer.
	Identity, CA string
}

// peer makes a system's start out of a function that returns the commands of its two ends.
func peer(commands func(peerSettings) (front, back rig.Command)) starter {
	return func(t *harness.Trial, _ string, backend harness.Backend) *harness.Tunnel {
		port := must.Get(t.Ports(4))(t)
		ca, certificate, key, err := identity.NewEtcdCertificate([]string{"127.0.0.1"})
		must.Do(t, err)
		p := peerSettings{
			t: t, TCP: port, HTTP: port + 1, Link: port + 2, SecondLink: port + 3, ToTCP: backend.Port, ToHTTP: backend.Port + 1,
			Host: "web.localhost", Token: rand.Text(), CA: must.Get(t.WriteFile("ca.pem", ca))(t),
			Identity: must.Get(t.WriteFile("identity.pem", slices.Concat(certificate, key)))(t),
		}
		front, back := commands(p)
		return &harness.Tunnel{
			Endpoint: load.Endpoint{TCP: rig.Loopback(p.TCP), HTTP: rig.Loopback(p.HTTP), Host: p.Host},
			Gateways: []*rig.Process{must.Get(t.Start(front))(t)}, Agents: []*rig.Process{must.Get(t.Start(back))(t)},
		}
	}
}

// writeConfigs writes each end's configuration from the template of that name, and returns their paths.
func (p peerSettings) writeConfigs(name string) (front, back string) {
	source := template.Must(template.ParseFS(peerFiles, "peers/"+name+".tmpl"))
	write := func(front bool) string {
		var text bytes.Buffer
		p.Front = front
		must.Do(p.t, source.Execute(&text, p))
		return must.Get(p.t.WriteFile(name, text.Bytes()))(p.t)
	}
	return write(true), write(false)
}

// withUDP is for a peer that also carries UDP, on the number of its TCP port.
func withUDP(start starter) starter {
	return func(t *harness.Trial, name string, backend harness.Backend) *harness.Tunnel {
		tunnel := start(t, name, backend)
		tunnel.UDP = tunnel.TCP
		return tunnel
	}
}

func command(program string, args ...string) rig.Command {
	return rig.Command{Program: program, Args: args}
}

func frp(protocol string, multiplex bool) func(peerSettings) (_, _ rig.Command) {
	return func(p peerSettings) (_, _ rig.Command) {
		p.Protocol, p.Multiplex = protocol, multiplex
		front, back := p.writeConfigs("frp.toml")
		return command("frps", "--config", front), command("frpc", "--config", back)
	}
}

func rathole(p peerSettings) (_, _ rig.Command) {
	front, back := p.writeConfigs("rathole.toml")
	return command("rathole", front), command("rathole", back)
}

// chisel runs on ws://, since the SSH inside it is encrypted already.
func chisel(p peerSettings) (_, _ rig.Command) {
	auth := "bench:" + p.Token
	return command("chisel", "server", "--host", "127.0.0.1", "--port", fmt.Sprint(p.Link), "--reverse", "--auth", auth),
		command("chisel", "client", "--auth", auth, rig.Loopback(p.Link), "R:"+forward(p.TCP, p.ToTCP), "R:"+forward(p.HTTP, p.ToHTTP))
}

func forward(from, to int) string { return rig.Loopback(from) + ":" + rig.Loopback(to) }

func openSSH(p peerSettings) (_, _ rig.Command) {
	sshd := must.Get(p.t.NewSSHD())(p.t)
	return sshd.Server, sshd.Client("ssh", rig.Loopback(sshd.Port),
		"-c", "aes128-gcm@openssh.com", "-o", "ConnectionAttempts=30", "-o", "ExitOnForwardFailure=yes",
		"-R", forward(p.TCP, p.ToTCP), "-R", forward(p.HTTP, p.ToHTTP), "workload",
		// With -N, sshd would leave Nagle's algorithm on. This ends when ssh does.
		"exec tail --pid=$PPID -f /dev/null")
}

func haproxies(p peerSettings) (_, _ rig.Command) {
	front, back := p.writeConfigs("haproxy.cfg")
	return command("haproxy", "-db", "-f", front), command("haproxy", "-db", "-f", back)
}

func envoys(p peerSettings) (_, _ rig.Command) {
	front, back := p.writeConfigs("envoy.yaml")
	return rig.EnvoyCommand(front), rig.EnvoyCommand(back)
}
