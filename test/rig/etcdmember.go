package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// An EtcdMember is a running `warrend etcd` of one member. Unlike an Etcd it is a
// process of its own, syncs to disk and compacts its history.
type EtcdMember struct {
	*Server
	URL string
	// Files serve for the member and for its clients.
	Files transport.TLSInfo
}

// StartEtcdMember starts an empty member and waits until it is ready. It gets its
// certificate, in PEM, from issue.
func (r *Rig) StartEtcdMember(o Options, issue func(hosts []string) (ca, certificate, key []byte, err error)) (*EtcdMember, error) {
	ip := o.Host.ip()
	ca, certificate, key, errIssue := issue([]string{ip})
	port, errPorts := r.Ports(2)
	dir, errDir := os.MkdirTemp(r.Dir, "etcd-")
	if err := errors.Join(errIssue, errPorts, errDir); err != nil {
		return nil, err
	}
	files := transport.TLSInfo{TrustedCAFile: filepath.Join(dir, "ca.crt"), CertFile: filepath.Join(dir, "tls.crt"), KeyFile: filepath.Join(dir, "tls.key")}
	err := errors.Join(os.WriteFile(files.TrustedCAFile, ca, 0o600), os.WriteFile(files.CertFile, certificate, 0o600), os.WriteFile(files.KeyFile, key, 0o600))
	if err != nil {
		return nil, err
	}
	server, err := r.NewServer(o.Host, []string{
		"etcd", "--name", "only", "--members", "only=https://" + hostPort(ip, port+1),
		"--bind", ip, "--client-port", fmt.Sprint(port), "--cert-dir", dir, "--data-dir", filepath.Join(dir, "data"),
	}, o.Flags)
	if err != nil {
		return nil, err
	}
	return &EtcdMember{Server: server, URL: "https://" + hostPort(ip, port), Files: files}, server.Start()
}

// Client connects to the member. The caller closes it.
func (m *EtcdMember) Client() (*clientv3.Client, error) {
	config, err := m.Files.ClientConfig()
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{Endpoints: []string{m.URL}, TLS: config, DialTimeout: Timeout, Logger: zap.NewNop()})
}

// ClientFlags give another warrend the member's certificate.
func (m *EtcdMember) ClientFlags() []string {
	return []string{"--etcd-ca-file", m.Files.TrustedCAFile, "--etcd-cert-file", m.Files.CertFile, "--etcd-key-file", m.Files.KeyFile}
}
