package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/tunnel"
)

// registerSite adds the flags that say where workloads are served.
func registerSite(flags *pflag.FlagSet, config *controlplane.Config) {
	flags.StringVar(&config.Domain, "domain", "localhost", "serve workloads on subdomains of this `domain`")
	flags.Uint16Var(&config.HTTPPort, "http-port", 8080, "serve plain HTTP on this `port`, only on loopback unless the flag is given; 0 turns it off")
	flags.Uint16Var(&config.HTTPSPort, "https-port", 8443, "serve HTTPS on this `port`, and QUIC on the same UDP port; 0 turns both off")
	flags.StringVar(&config.TCPPorts, "tcp-ports", "2000-2999", "give TCP and UDP services their ports from this `range`")
	flags.StringSliceVar(&config.ReservedPorts, "reserved-ports", nil, "never give these `ports` to a TCP or UDP service")
	flags.StringVar(&config.TCPHost, "tcp-host", "", "put this `host` in the addresses of TCP and UDP services (default: the domain on Kubernetes, and elsewhere the API's host)")
	flags.StringVar(&config.PublicURL, "public-url", "", "tell people to reach Warren at this `URL`; services' URLs use its scheme and port (default: the domain)")
	flags.StringVar(&config.TLSCertFile, "tls-cert", "", "serve the HTTPS certificate chain in this PEM `file`, and reload it when it changes (default: a certificate from the built-in CA)")
	flags.StringVar(&config.TLSKeyFile, "tls-key", "", "read the key of --tls-cert from this PEM `file`")
	flags.DurationVar(&config.WakeTimeout, "wake-timeout", controlplane.DefaultWakeTimeout, "let a connection wait this long for a workload to wake")
	flags.StringSliceVar(&config.XDSAddresses, "xds-advertise", nil, "make \"warren envoy-bootstrap\" point Envoys at these control plane `addresses` (HOST:PORT) (default: the address of the replica that answers)")
	flags.BoolVar(&config.SleepDryRun, "sleep-dry-run", false, "report the workloads that are idle enough to sleep, but keep them awake")
	flags.StringVar((*string)(&config.DefaultTCPAccess), "default-tcp-access", "",
		"give this `access` to TCP and UDP services that state none: public, authenticated or owner (default: public on loopback, for a service with an externalPort, and for ssh without --oidc-issuer; otherwise owner)")
}

// gatewayFlags are the flags of a gateway, alone or inside up.
type gatewayFlags struct {
	config    dataplane.Config
	trusted   []string
	accessLog string
}

func (g *gatewayFlags) register(flags *pflag.FlagSet, drainDelay time.Duration) {
	ipVar(flags, &g.config.Bind, "bind", loopback, "serve users and agents on this address; 0.0.0.0 means all addresses")
	flags.StringSliceVar(&g.trusted, "trusted-proxies", nil, "believe the client address that load balancers in these `CIDRs` report")
	flags.BoolVar(&g.config.ProxyProtocol, "proxy-protocol", false, "require a PROXY header, version 1 or 2, from trusted proxies")
	flags.IntVar(&g.config.MaxConnections, "max-connections", dataplane.DefaultMaxConnections, "allow one workload this many TCP connections, UDP flows and running HTTP requests")
	flags.IntVar(&g.config.MaxClientConnections, "max-client-connections", dataplane.DefaultMaxClientConnections, "let one user or address have this many of a workload's connections and requests")
	flags.DurationVar(&g.config.DrainDelay, "drain-delay", drainDelay, "keep accepting users for this long after SIGTERM, while /readyz fails")
	flags.DurationVar(&g.config.DrainTimeout, "drain-timeout", 30*time.Second, "let open connections continue for this long after --drain-delay")
	flags.DurationVar(&g.config.ResumeTimeout, "resume-timeout", tunnel.DefaultResumeTimeout, "keep an interrupted connection for at most this long, and one from a plain client for at most 30s; 0 turns resuming off")
	flags.StringVar(&g.accessLog, "access-log", "", "append a line of JSON for each connection and request to this `file`; - means standard output")
}

// build completes the configuration. The access log stays open until the
// process ends.
func (g *gatewayFlags) build(p *process) (dataplane.Config, error) {
	config := g.config
	config.Logger, config.Audit, config.Metrics = p.log, p.audit, p.metrics
	if min(config.MaxConnections, config.MaxClientConnections) < 1 {
		return config, errors.New("--max-connections and --max-client-connections must be at least 1")
	}
	for _, text := range g.trusted {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
			prefix, err = ip.Prefix(ip.BitLen())
		}
		if err != nil {
			return config, fmt.Errorf("--trusted-proxies: %q is not an address or a CIDR such as 10.0.0.0/24", text)
		}
		config.TrustedProxies = append(config.TrustedProxies, prefix)
	}

	switch g.accessLog {
	case "":
		return config, nil
	case "-":
		p.accessLog = logging.Stdout
	default:
		var err error
		if p.accessLog, err = logging.OpenFile(g.accessLog); err != nil {
			return config, fmt.Errorf("--access-log: %w", err)
		}
	}
	config.AccessLog = p.accessLog
	return config, nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// ipFlag is an IP address.
type ipFlag netip.Addr

func ipVar(flags *pflag.FlagSet, target *netip.Addr, name string, value netip.Addr, usage string) {
	*target = value
	flags.Var((*ipFlag)(target), name, usage)
}

func (*ipFlag) Type() string { return "IP" }

func (f *ipFlag) String() string {
	text, _ := netip.Addr(*f).MarshalText() // It is empty if there is no address.
	return string(text)
}

func (f *ipFlag) Set(text string) error {
	ip, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if text == "localhost" {
		ip = loopback
	} else if err != nil {
		return errors.New("want an IP address without a port, such as 127.0.0.1 or 0.0.0.0")
	}
	*f = ipFlag(ip)
	return nil
}

// secretFlag is a pair of flags: a value, or a file that holds it.
type secretFlag struct {
	name, file string
	value      *string
}

func secretVar(flags *pflag.FlagSet, target *string, name, usage string) *secretFlag {
	s := &secretFlag{name: name, value: target}
	flags.StringVar(target, name, "", usage)
	flags.StringVar(&s.file, name+"-file", "", "read --"+name+" from this `file`, so that it does not show in the process list")
	return s
}

// load sets the value from the file, if one was given.
func (s *secretFlag) load() error {
	if s.file == "" {
		return nil
	}
	if *s.value != "" {
		return fmt.Errorf("give either --%s or --%[1]s-file, not both", s.name)
	}
	data, err := os.ReadFile(s.file)
	if err != nil {
		return fmt.Errorf("--%s-file: %w", s.name, err)
	}
	*s.value = strings.TrimRight(string(data), "\r\n")
	return nil
}

// tlsFlags name the files for a client's TLS.
type tlsFlags struct{ transport.TLSInfo }

func (t *tlsFlags) register(flags *pflag.FlagSet, prefix, server string) {
	flags.StringVar(&t.TrustedCAFile, prefix+"-ca-file", "", "verify "+server+" with the CA in this PEM `file` (default: the system's roots)")
	flags.StringVar(&t.CertFile, prefix+"-cert-file", "", "present the client certificate in this PEM `file` to "+server)
	flags.StringVar(&t.KeyFile, prefix+"-key-file", "", "read the key of --"+prefix+"-cert-file from this PEM `file`")
}

func (t *tlsFlags) given() bool { return t.TrustedCAFile != "" || !t.Empty() }

func (t *tlsFlags) load(server string) (*tls.Config, error) {
	config, err := t.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("TLS for %s: %w", server, err)
	}
	config.MinVersion = tls.VersionTLS12
	return config, nil
}

// hostName is the default of --name.
func hostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "warren"
	}
	return name
}
