package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/controlplane/runtime/docker"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/weblogin"
)

const (
	// maxDomain leaves room for two full labels in a name of 253 characters.
	maxDomain = 253 - 2*64
	// minCertLifetime is twice the resolution of a certificate's times.
	minCertLifetime = 2 * time.Second
)

// DefaultWakeTimeout is long enough for most images to be pulled.
const DefaultWakeTimeout = 5 * time.Minute

// Config is what a replica needs. Fields are required unless they say otherwise.
// Those from JoinToken to SignIn must be the same on all replicas.
type Config struct {
	Etcd *clientv3.Client
	// Cluster is set on Kubernetes.
	Cluster *Cluster
	// Containers, if set, runs the workloads of a replica that has no others beside it.
	Containers *docker.Runtime
	// Listener takes the gateways' connections. Run closes it.
	Listener net.Listener
	// Name tells people which replica leads.
	Name string

	// JoinToken is the secret with which gateways get their certificates.
	JoinToken string
	// Domain's subdomains serve workloads.
	Domain string
	// HTTPPort and HTTPSPort are the gateways' ports. Zero switches one off.
	HTTPPort, HTTPSPort uint16
	// HTTPOnLoopback keeps HTTPPort on loopback, whatever a gateway or an Envoy binds.
	HTTPOnLoopback bool
	// Exposed says that gateways are known to listen beyond loopback. On Kubernetes they always do.
	Exposed bool
	// TCPPorts is the range from which ports are allocated, such as 2000-2999.
	TCPPorts string
	// ReservedPorts are optional further ports that no service can have.
	ReservedPorts []string
	// TCPHost is the host in TCP services' addresses. The default is Domain on
	// Kubernetes, and elsewhere whichever host the client uses for the API.
	TCPHost string
	// PublicURL is where people reach the gateways. The default is Domain on
	// HTTPPort, or on HTTPSPort if only that can be reached there.
	PublicURL string
	// TLSCertFile and TLSKeyFile, if set, hold the HTTPS certificate.
	TLSCertFile, TLSKeyFile string
	// ExtraHosts are optional further names and IP addresses for the HTTPS
	// certificate that is issued in the absence of those files.
	ExtraHosts []string
	// DefaultTCPAccess applies to TCP services that do not state their access. Without
	// it, package access decides.
	DefaultTCPAccess crds.Access
	// WakeTimeout is how long a connection waits for a wake. Zero means DefaultWakeTimeout.
	WakeTimeout time.Duration
	// SleepDryRun only reports the workloads that are idle enough to sleep.
	SleepDryRun bool
	// SignIn is optional.
	SignIn signin.Settings

	// ACME is optional, and only for a replica that has no others beside it.
	ACME *acmecert.Settings
	// XDSAddresses are where Envoys are told to find the replicas. The default is
	// the address at which this one is reached.
	XDSAddresses        []string
	GatewayCertLifetime time.Duration
	// ClientDir, if set, gets ca.pem and an administrator's client configuration.
	ClientDir string
	// ClientServerURL is the server in that configuration. The default is PublicURL.
	ClientServerURL string
	// PortFree, if set, keeps allocation from ports that other programs hold. It
	// must not block.
	PortFree func(port uint16, udp bool) bool

	// Audit says who did what. It defaults to Logger.
	Logger, Audit *slog.Logger
	Registerer    prometheus.Registerer
}

// Check returns what New would find wrong with the settings, for a caller that
// has slow work to do before it has Etcd.
func (c Config) Check() error {
	_, err := c.check()
	return err
}

// check validates c, in terms of the flags that set it, and returns its
// settings in their normal form.
func (c Config) check() (fleet.Settings, error) {
	s := fleet.Settings{Domain: normalizeHost(c.Domain), HTTPPort: c.HTTPPort, HTTPSPort: c.HTTPSPort, HTTPOnLoopback: c.HTTPOnLoopback}
	s.Access = access.Defaults{TCP: c.DefaultTCPAccess, Exposed: c.Exposed, IdentityProvider: c.SignIn.Issuer != ""}
	s.WakeTimeout, s.SleepDryRun = cmp.Or(c.WakeTimeout, DefaultWakeTimeout), c.SleepDryRun
	s.TCPHost = normalizeHost(c.TCPHost)
	if c.Cluster != nil {
		s.Kubernetes, s.Access.Exposed = true, true
		s.TCPHost = cmp.Or(s.TCPHost, s.Domain)
	}
	err := envoyconfig.CheckAddresses(c.XDSAddresses)
	switch tcp := c.DefaultTCPAccess; {
	case err != nil:
		err = fmt.Errorf("--xds-advertise: %w", err)
	case c.Name == "":
		err = errors.New("--name is empty")
	case !isHostName(s.Domain):
		err = fmt.Errorf("--domain %q is not a DNS name such as dev.example.com or localhost", c.Domain)
	case len(s.Domain) > maxDomain:
		err = fmt.Errorf("--domain has %d characters; at most %d leave room for the workloads' host names", len(s.Domain), maxDomain)
	case s.TCPHost != "" && !isHost(s.TCPHost):
		err = fmt.Errorf("--tcp-host %q is neither a DNS name nor an IP address", c.TCPHost)
	case c.HTTPPort == 0 && c.HTTPSPort == 0:
		err = errors.New("--http-port and --https-port are both 0, but agents and the API need one of them")
	case c.HTTPPort == c.HTTPSPort:
		err = fmt.Errorf("--http-port and --https-port are both %d; they must differ", c.HTTPPort)
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		err = errors.New("--tls-cert and --tls-key must be given together")
	case c.ACME != nil && c.TLSCertFile != "":
		err = errors.New("give either --acme-email or --tls-cert, not both")
	case tcp != "" && tcp != crds.AccessOwner && tcp != crds.AccessAuthenticated && tcp != crds.AccessPublic:
		err = fmt.Errorf("--default-tcp-access %q must be owner, authenticated or public", tcp)
	case s.WakeTimeout < time.Second:
		err = fmt.Errorf("--wake-timeout %v must be at least 1s", c.WakeTimeout)
	case c.GatewayCertLifetime < minCertLifetime:
		err = fmt.Errorf("--gateway-cert-lifetime %v must be at least %v", c.GatewayCertLifetime, minCertLifetime)
	}
	if err != nil {
		return s, err
	}
	for _, host := range c.ExtraHosts {
		if !isHost(normalizeHost(host)) {
			return s, fmt.Errorf("%q cannot go into the HTTPS certificate: it is neither a DNS name nor an IP address", host)
		}
	}
	for _, text := range c.ReservedPorts {
		port, ok := parsePort(strings.TrimSpace(text))
		if !ok {
			return s, fmt.Errorf("--reserved-ports: %q is not a port within 1-65535", text)
		}
		s.ReservedPorts = append(s.ReservedPorts, port)
	}
	if s.FirstPort, s.LastPort, err = parsePortRange(c.TCPPorts); err != nil {
		return s, err
	}
	if s.PublicURL, err = parsePublicURL(cmp.Or(c.PublicURL, defaultPublicURL(s))); err != nil {
		return s, err
	}
	if c.ACME != nil {
		s.ACME = true
		if err := c.ACME.Check(acmeSite(s)); err != nil {
			return s, err
		}
		s.TCPHost = cmp.Or(s.TCPHost, s.PublicURL.Hostname())
	}
	return s, c.SignIn.Check(s.PublicURL)
}

func acmeSite(s fleet.Settings) acmecert.Site {
	return acmecert.Site{Domain: s.Domain, PublicURL: s.PublicURL, HTTPSPort: s.HTTPSPort}
}

func normalizeHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func isHost(host string) bool { return net.ParseIP(host) != nil || isHostName(host) }

func isHostName(host string) bool {
	for label := range strings.SplitSeq(host, ".") {
		if len(validation.IsDNS1123Label(label)) > 0 {
			return false
		}
	}
	return net.ParseIP(host) == nil
}

func parsePort(text string) (port uint16, ok bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return uint16(n), err == nil && n != 0
}

func parsePortRange(text string) (first, last uint16, err error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstOK := parsePort(from)
	last, lastOK := parsePort(to)
	if !firstOK || !lastOK || first > last {
		return 0, 0, fmt.Errorf("--tcp-ports %q must be a rising range within 1-65535, such as 2000-2999", text)
	}
	return first, last, nil
}

func defaultPublicURL(s fleet.Settings) string {
	if s.HTTPSPort == 0 || s.HTTPPort != 0 && (!s.HTTPOnLoopback || weblogin.IsSecureOrigin("http", s.Domain)) {
		return fmt.Sprintf("http://%s:%d", s.Domain, s.HTTPPort)
	}
	return fmt.Sprintf("https://%s:%d", s.Domain, s.HTTPSPort)
}

func parsePublicURL(text string) (*url.URL, error) {
	invalid := fmt.Errorf("--public-url %q must be a scheme, a host and perhaps a port, such as https://warren.example.com", text)
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.User != nil || (u.Path != "" && u.Path != "/") || u.RawQuery != "" || u.Fragment != "" {
		return nil, invalid
	}
	host := normalizeHost(u.Hostname())
	if _, ok := parsePort(u.Port()); !isHost(host) || (u.Port() != "" && !ok) {
		return nil, invalid
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(net.JoinHostPort(host, u.Port()), ":")}, nil
}

// certificateHosts lists what an issued HTTPS certificate always covers.
func certificateHosts(s fleet.Settings, extra []string) []string {
	hosts := []string{s.Domain, "*." + s.Domain, s.PublicURL.Hostname(), "localhost", "127.0.0.1", "::1"}
	for _, host := range extra {
		hosts = append(hosts, normalizeHost(host))
	}
	return hosts
}
