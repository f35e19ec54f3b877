package main

import (
	"bytes"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"slices"
	"text/template"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/test/rig"
)

//go:embed peers
var peerFiles embed.FS

// A plan is what the two ends of a peer are set up from.
type plan struct {
	rig *rig.Rig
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

// peer makes a contender's start out of a function that returns the commands of its two ends.
func peer(commands func(plan) (front, back rig.Command, err error)) func(*rig.Rig, backend) (*tunnel, error) {
	return func(r *rig.Rig, to backend) (*tunnel, error) {
		p, err := newPlan(r, to)
		if err != nil {
			return nil, err
		}
		front, back, err := commands(p)
		if err != nil {
			return nil, err
		}
		gateway, errFront := r.Start(front)
		agent, errBack := r.Start(back)
		return &tunnel{
			entrance: entrance{tcp: rig.Loopback(p.TCP), http: rig.Loopback(p.HTTP), host: p.Host},
			gateways: []*rig.Process{gateway}, agents: []*rig.Process{agent},
		}, errors.Join(errFront, errBack)
	}
}

func newPlan(r *rig.Rig, to backend) (plan, error) {
	port, errPorts := r.Ports(4)
	ca, certificate, key, errIssue := identity.NewEtcdCertificate([]string{"127.0.0.1"})
	caFile, errCA := r.WriteFile("ca.pem", ca)
	identityFile, errIdentity := r.WriteFile("identity.pem", slices.Concat(certificate, key))
	return plan{
		rig: r, TCP: port, HTTP: port + 1, Link: port + 2, SecondLink: port + 3, ToTCP: to.tcpPort, ToHTTP: to.httpPort,
		Host: "web.localhost", Token: rand.Text(), Identity: identityFile, CA: caFile,
	}, errors.Join(errPorts, errIssue, errCA, errIdentity)
}

// files writes each end's configuration from the template of that name.
func (p plan) files(name string) (front, back string, err error) {
	source, err := template.ParseFS(peerFiles, "peers/"+name+".tmpl")
	if err != nil {
		return "", "", err
	}
	write := func(front bool) (string, error) {
		var text bytes.Buffer
		p.Front = front
		if err := source.Execute(&text, p); err != nil {
			return "", err
		}
		return p.rig.WriteFile(name, text.Bytes())
	}
	front, errFront := write(true)
	back, errBack := write(false)
	return front, back, errors.Join(errFront, errBack)
}

func command(program string, args ...string) rig.Command {
	return rig.Command{Program: program, Args: args}
}

func frp(protocol string, multiplex bool) func(plan) (_, _ rig.Command, _ error) {
	return func(p plan) (_, _ rig.Command, _ error) {
		p.Protocol, p.Multiplex = protocol, multiplex
		front, back, err := p.files("frp.toml")
		return command("frps", "--config", front), command("frpc", "--config", back), err
	}
}

func rathole(p plan) (_, _ rig.Command, _ error) {
	front, back, err := p.files("rathole.toml")
	return command("rathole", front), command("rathole", back), err
}

// chisel runs on ws://, since the SSH inside it is encrypted already.
func chisel(p plan) (_, _ rig.Command, _ error) {
	auth := "bench:" + p.Token
	return command("chisel", "server", "--host", "127.0.0.1", "--port", fmt.Sprint(p.Link), "--reverse", "--auth", auth),
		command("chisel", "client", "--auth", auth, rig.Loopback(p.Link), "R:"+forward(p.TCP, p.ToTCP), "R:"+forward(p.HTTP, p.ToHTTP)), nil
}

func forward(from, to int) string { return rig.Loopback(from) + ":" + rig.Loopback(to) }

func openSSH(p plan) (_, _ rig.Command, _ error) {
	sshd, err := p.rig.NewSSHD()
	if err != nil {
		return rig.Command{}, rig.Command{}, err
	}
	return sshd.Server, sshd.Client("ssh", rig.Loopback(sshd.Port),
		"-c", "aes128-gcm@openssh.com", "-o", "ConnectionAttempts=30", "-o", "ExitOnForwardFailure=yes",
		"-R", forward(p.TCP, p.ToTCP), "-R", forward(p.HTTP, p.ToHTTP), "workload",
		// With -N, sshd would leave Nagle's algorithm on. This ends when ssh does.
		"exec tail --pid=$PPID -f /dev/null"), nil
}

func haproxies(p plan) (_, _ rig.Command, _ error) {
	front, back, err := p.files("haproxy.cfg")
	return command("haproxy", "-db", "-f", front), command("haproxy", "-db", "-f", back), err
}

func envoys(p plan) (_, _ rig.Command, _ error) {
	front, back, err := p.files("envoy.yaml")
	return rig.EnvoyCommand(front), rig.EnvoyCommand(back), err
}
