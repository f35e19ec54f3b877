package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/dataplane"
	"github.com/warren-rde/warren/internal/logging"
)

// registerSite adds the flags that say where workloads are served.
func registerSite(flags *pflag.FlagSet, config *controlplane.Config) {
	flags.StringVar(&config.Domain, "domain", "localhost", "the `domain` whose subdomains serve workloads")
	flags.Uint16Var(&config.HTTPPort, "http-port", 8080, "`port` for plain HTTP, which stays on loopback unless this flag is given; 0 for none")
	flags.Uint16Var(&config.HTTPSPort, "https-port", 8443, "`port` for HTTPS, and on UDP for QUIC; 0 for none")
	flags.StringVar(&config.TCPPorts, "tcp-ports", "2000-2999", "`range` from which TCP services get their ports")
	flags.StringSliceVar(&config.ReservedPorts, "reserved-ports", nil, "`ports` that no TCP service can have")
	flags.StringVar(&config.TCPHost, "tcp-host", "", "the `host` in TCP services' addresses (default: the domain on Kubernetes, elsewhere the API's host)")
	flags.StringVar(&config.PublicURL, "public-url", "", "the `URL` at which people reach Warren; services' URLs take its scheme and port (default: the domain)")
	flags.StringVar(&config.TLSCertFile, "tls-cert", "", "HTTPS certificate chain, a PEM `file` that is reloaded when it changes (default: from the built-in CA)")
	flags.StringVar(&config.TLSKeyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.DurationVar(&config.WakeTimeout, "wake-timeout", controlplane.DefaultWakeTimeout, "how long a connection waits for a workload to wake")
	flags.StringSliceVar(&config.XDSAddresses, "xds-advertise", nil, "the `addresses` (HOST:PORT) of the control planes for \"warren envoy-bootstrap\" (default: that of the one asked)")
	flags.BoolVar(&config.SleepDryRun, "sleep-dry-run", false, "only report the workloads that are idle enough to sleep")
	flags.StringVar((*string)(&config.DefaultTCPAccess), "default-tcp-access", "",
		"`access` of TCP services that state none: public, authenticated or owner (default: owner beyond loopback, except with an externalPort, or for ssh without --oidc-issuer)")
}

// gatewayFlags are the flags of a gateway, alone or inside up.
type gatewayFlags struct {
	config    dataplane.Config
	bind      ipFlag
	trusted   []string
	accessLog string
}

func (g *gatewayFlags) register(flags *pflag.FlagSet, drainDelay time.Duration) {
	g.bind = loopback()
	flags.Var(&g.bind, "bind", "address on which users and agents are served; 0.0.0.0 for all")
	flags.StringSliceVar(&g.trusted, "trusted-proxies", nil, "`CIDRs` of load balancers whose word on the client's address is believed")
	flags.BoolVar(&g.config.ProxyProtocol, "proxy-protocol", false, "require a PROXY header, version 1 or 2, from trusted proxies")
	flags.IntVar(&g.config.MaxConnections, "max-connections", dataplane.DefaultMaxConnections, "most TCP connections and running HTTP requests for one workload")
	flags.IntVar(&g.config.MaxClientConnections, "max-client-connections", dataplane.DefaultMaxClientConnections, "most of those for one user or address")
	flags.DurationVar(&g.config.DrainDelay, "drain-delay", drainDelay, "how long to go on accepting users after SIGTERM, while /readyz fails")
	flags.DurationVar(&g.config.DrainTimeout, "drain-timeout", 30*time.Second, "how long open connections may go on after that")
	flags.StringVar(&g.accessLog, "access-log", "", "append a line of JSON for each connection and request to this `file`; - for standard output")
}

// build completes the configuration. The access log stays open until the
// process ends.
func (g *gatewayFlags) build(p *process) (dataplane.Config, error) {
	config := g.config
	config.Bind, config.Logger, config.Audit, config.Metrics = g.bind.Addr, p.log, p.audit, p.metrics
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

// ipFlag is an IP address.
type ipFlag struct{ netip.Addr }

func loopback() ipFlag { return ipFlag{netip.AddrFrom4([4]byte{127, 0, 0, 1})} }

func (*ipFlag) Type() string { return "IP" }

func (f *ipFlag) String() string {
	if !f.IsValid() {
		return ""
	}
	return f.Addr.String()
}

func (f *ipFlag) Set(text string) (err error) {
	if text == "localhost" {
		*f = loopback()
	} else if f.Addr, err = netip.ParseAddr(strings.Trim(text, "[]")); err != nil {
		return errors.New("want an IP address without a port, such as 127.0.0.1 or 0.0.0.0")
	}
	return nil
}

// secretFlag is a pair of flags: a value, or a file that holds it.
type secretFlag struct{ name, value, file string }

func (s *secretFlag) register(flags *pflag.FlagSet, name, usage string) {
	s.name = name
	flags.StringVar(&s.value, name, "", usage)
	flags.StringVar(&s.file, name+"-file", "", "read --"+name+" from this `file`, which other users cannot see")
}

func (s *secretFlag) read() (string, error) {
	if s.file == "" {
		return s.value, nil
	}
	if s.value != "" {
		return "", fmt.Errorf("give either --%s or --%[1]s-file, not both", s.name)
	}
	data, err := os.ReadFile(s.file)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", s.name, err)
	}
	return strings.TrimRight(string(data), "\r\n"), nil
}

func (s *secretFlag) registerJoinToken(flags *pflag.FlagSet) {
	s.register(flags, "join-token", "the `secret` that all control planes and gateways share: 32 or more random characters")
}

// hostName is the default of --name.
func hostName() string {
	name, err := os.Hostname()
	if err != nil {
		return "warren"
	}
	return name
}
