//go:build linux

package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/identity"
	"github.com/warren-rde/warren/internal/netlab"
	"github.com/warren-rde/warren/internal/rig"
)

const nodeDaemon = "node-daemon"

// loadDatapath returns nil, and says so in the report, if the kernel or this process cannot have one.
func (b *bench) loadDatapath() (*bpf.Datapath, error) {
	datapath, err := bpf.Load(nil)
	// A program that the verifier rejects is a failure.
	if rejected := new(*ebpf.VerifierError); err == nil || errors.As(err, rejected) {
		return datapath, err
	}
	b.printf("\nSkipped: %v.\n", err)
	return nil, nil
}

// A coordinator is a `warrend etcd` of one member.
type coordinator struct {
	*rig.Server
	url   string
	files transport.TLSInfo
	tls   *tls.Config
}

func startCoordinator(r *rig.Rig, host rig.Host) (*coordinator, error) {
	ip := cmp.Or(host.IP, "127.0.0.1")
	ca, certificate, key, errIssue := identity.NewEtcdCertificate([]string{ip})
	port, errPorts := r.Ports(2)
	dir, errDir := os.MkdirTemp(r.Dir, "etcd-")
	if err := errors.Join(errIssue, errPorts, errDir); err != nil {
		return nil, err
	}
	c := &coordinator{
		url:   fmt.Sprintf("https://%s:%d", ip, port),
		files: transport.TLSInfo{TrustedCAFile: filepath.Join(dir, "ca.crt"), CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key")},
	}
	err := errors.Join(os.WriteFile(c.files.TrustedCAFile, ca, 0o600), os.WriteFile(c.files.CertFile, certificate, 0o600), os.WriteFile(c.files.KeyFile, key, 0o600))
	if err != nil {
		return nil, err
	}
	if c.tls, err = c.files.ClientConfig(); err != nil {
		return nil, err
	}
	c.Server, err = startWarrend(r, host, "etcd", "--name", "only", "--members", fmt.Sprintf("only=https://%s:%d", ip, port+1),
		"--bind", ip, "--client-port", fmt.Sprint(port), "--cert-dir", dir, "--data-dir", filepath.Join(dir, "data"))
	return c, err
}

// connect returns a client with a connection of its own.
func (c *coordinator) connect() (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{c.url}, TLS: c.tls, DialTimeout: rig.Patience, Logger: zap.NewNop()})
}

// startNode runs `warrend node`, which hooks every interface of its network
// namespace, and unless it is told otherwise every socket of the machine.
func (c *coordinator) startNode(r *rig.Rig, host rig.Host, name string, flags ...string) (*rig.Server, error) {
	if !netlab.Isolated() {
		return nil, errors.New("a node daemon must not be run on this machine's own network")
	}
	return startWarrend(r, host, slices.Concat([]string{
		"node", "--name", name, "--cgroup=none", "--etcd-coordination", "--etcd-endpoints", c.url,
		"--etcd-ca-file", c.files.TrustedCAFile, "--etcd-cert-file", c.files.CertFile, "--etcd-key-file", c.files.KeyFile,
	}, flags)...)
}

// startWarrend returns once it is ready.
func startWarrend(r *rig.Rig, host rig.Host, args ...string) (*rig.Server, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	ip := cmp.Or(host.IP, "127.0.0.1")
	s := &rig.Server{Admin: fmt.Sprintf("%s:%d", ip, port)}
	s.Process, err = r.Start(rig.Command{Host: host, Program: "warrend", Args: append(args, "--admin-bind", ip, "--admin-port", fmt.Sprint(port))})
	if err != nil {
		return nil, err
	}
	return s, rig.Poll(rig.Patience, func() error {
		_, err := s.AdminGet("/readyz")
		return errors.Join(s.Alive(), err)
	})
}
