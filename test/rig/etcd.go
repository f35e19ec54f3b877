package rig

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// Etcd is a real one-member etcd inside this process. To Warren it is external.
type Etcd struct {
	URL string

	config *embed.Config
	server *embed.Etcd
}

// EtcdOptions say how to run etcd. The zero value is plain text on 127.0.0.1.
type EtcdOptions struct {
	IP string
	// CertFile and KeyFile switch TLS on.
	CertFile, KeyFile string
	// ClientCAFile makes etcd demand client certificates.
	ClientCAFile string
	// TokenSeconds, if set, is how long a password's token lasts.
	TokenSeconds uint
}

// StartEtcd starts an empty etcd and waits until it serves.
func (r *Rig) StartEtcd(o EtcdOptions) (*Etcd, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	config := embed.NewConfig()
	if config.Dir, err = os.MkdirTemp(r.Dir, "etcd-"); err != nil {
		return nil, err
	}
	client := url.URL{Scheme: "http", Host: hostPort(Host{IP: o.IP}.ip(), port)}
	if o.CertFile != "" {
		client.Scheme = "https"
		config.ClientTLSInfo.CertFile, config.ClientTLSInfo.KeyFile = o.CertFile, o.KeyFile
		config.ClientTLSInfo.TrustedCAFile = o.ClientCAFile
	}
	config.ListenClientUrls, config.AdvertiseClientUrls = []url.URL{client}, []url.URL{client}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	config.AuthTokenTTL = cmp.Or(o.TokenSeconds, config.AuthTokenTTL)
	config.BcryptCost = 4 // The default takes seconds under the race detector.
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())

	e := &Etcd{URL: client.String(), config: config}
	r.Cleanup(e.Stop)
	return e, e.Start()
}

// Start runs a stopped etcd again, with the data that it had.
func (e *Etcd) Start() (err error) {
	if e.server, err = embed.StartEtcd(e.config); err != nil {
		return err
	}
	select {
	case <-e.server.Server.ReadyNotify():
		return nil
	case <-time.After(Timeout):
		return errors.New("etcd did not become ready")
	}
}

// Stop shuts etcd down if it is running.
func (e *Etcd) Stop() {
	if e.server != nil {
		e.server.Close()
		e.server = nil
	}
}
