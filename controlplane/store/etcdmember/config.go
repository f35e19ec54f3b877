package etcdmember

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
)

// Config describes a member. Errors name its fields as the flags of warrend etcd.
type Config struct {
	// Name is this member's, in Members.
	Name string
	// Members has one or three entries, each NAME=https://HOST:PORT.
	Members []string
	DataDir string
	// CertDir holds ca.crt, tls.crt and tls.key. The last two are read again for
	// each connection.
	CertDir string
	// ClientCAFile, if set, has ca.crt and further CAs. Only the client port trusts those, and
	// their clients are taken for node daemons.
	ClientCAFile string
	Bind         netip.Addr
	ClientPort   uint16
	Logger       *slog.Logger
}

// A peer is an entry of Config.Members.
type peer struct {
	name string
	host string
	port uint16
}

func (p peer) url() string { return new(httpsURL(p.host, p.port)).String() }

func httpsURL(host string, port uint16) url.URL {
	return url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(int(port)))}
}

func parsePeers(entries []string) ([]peer, error) {
	if len(entries) != 1 && len(entries) != 3 {
		return nil, fmt.Errorf("--members must list one or three members, not %d", len(entries))
	}
	var peers []peer
	for _, entry := range entries {
		p, ok := parsePeer(strings.TrimSpace(entry))
		if !ok {
			return nil, fmt.Errorf("--members: %q is not NAME=https://HOST:PORT", entry)
		}
		if slices.ContainsFunc(peers, func(other peer) bool { return other.name == p.name || other.url() == p.url() }) {
			return nil, fmt.Errorf("--members: %q repeats a name or a URL", entry)
		}
		peers = append(peers, p)
	}
	return peers, nil
}

func parsePeer(entry string) (peer, bool) {
	name, address, _ := strings.Cut(entry, "=")
	u, err := url.Parse(address)
	if err != nil {
		return peer{}, false
	}
	port, _ := strconv.ParseUint(u.Port(), 10, 16)
	p := peer{name: name, host: u.Hostname(), port: uint16(port)}
	return p, name != "" && p.host != "" && port != 0 && p.url() == strings.TrimSuffix(address, "/")
}

func (c Config) check(self peer) error {
	switch {
	case c.DataDir == "":
		return errors.New("--data-dir is missing")
	case c.CertDir == "":
		return errors.New("--cert-dir is missing")
	case c.ClientPort == 0 || c.ClientPort == self.port:
		return errors.New("--client-port must be neither 0 nor this member's port in --members")
	}
	return nil
}

func (c Config) tlsInfo() transport.TLSInfo {
	return transport.TLSInfo{
		TrustedCAFile:  filepath.Join(c.CertDir, "ca.crt"),
		CertFile:       filepath.Join(c.CertDir, "tls.crt"),
		KeyFile:        filepath.Join(c.CertDir, "tls.key"),
		ClientCertAuth: true,
		// The CA alone says who belongs. etcd would also look the caller's address
		// up in DNS, which lags behind a pod that has moved.
		SkipClientSANVerify: true,
	}
}

// etcdConfig configures etcd. It ignores the initial cluster if it finds data.
func (m *Member) etcdConfig(cluster initialCluster) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = m.self.name, m.config.DataDir
	c.ListenPeerUrls = []url.URL{httpsURL(m.config.Bind.String(), m.self.port)}
	c.ListenClientUrls = []url.URL{httpsURL(m.config.Bind.String(), m.config.ClientPort)}
	c.AdvertisePeerUrls = []url.URL{httpsURL(m.self.host, m.self.port)}
	c.AdvertiseClientUrls = []url.URL{httpsURL(m.self.host, m.config.ClientPort)}
	c.PeerTLSInfo, c.ClientTLSInfo = m.config.tlsInfo(), m.config.tlsInfo()
	c.EnableGRPCGateway = false
	if m.guard != nil {
		c.ClientTLSInfo.TrustedCAFile = m.config.ClientCAFile
		c.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(m.guard.unary), grpc.ChainStreamInterceptor(m.guard.stream)}
	}

	var entries []string
	for _, p := range cluster.peers {
		entries = append(entries, p.name+"="+p.url())
	}
	c.InitialCluster = strings.Join(entries, ",")
	if cluster.existing {
		c.ClusterState = embed.ClusterStateFlagExisting
	}

	// Left alone, etcd keeps all history and stops when that reaches its quota.
	// It holds up to twice the retention, and busy nodes add some 15 MB a minute.
	// A watcher that is further behind than that lists again.
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, "30s"
	c.BootstrapDefragThresholdMegabytes = 100
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newZapLogger(m.config.Logger))
	return c
}
