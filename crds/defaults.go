package crds

import (
	"errors"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Default fills in what a manifest may leave out, which gives the form to store.
// It leaves a TCP or UDP service's access unset, because the server's default may change.
func (a *RDEAgent) Default() {
	a.APIVersion, a.Kind = APIVersion, Kind
	if a.Namespace == "" {
		a.Namespace = DefaultNamespace
	}
	for i := range a.Spec.Services {
		a.Spec.Services[i].setDefaults()
	}
}

func (s *Service) setDefaults() {
	s.Protocol = s.Protocol.canonical()
	s.Access = s.EffectiveAccess("")
}

func (p Protocol) canonical() Protocol {
	for _, known := range []Protocol{ProtocolTCP, ProtocolUDP, ProtocolHTTP, ProtocolSSH} {
		if strings.EqualFold(string(p), string(known)) {
			return known
		}
	}
	return p
}

// EffectiveServices returns the services with their defaults, or the one that
// localTarget stands for.
func (s *RDEAgentSpec) EffectiveServices() []Service {
	if port, ok := parseLocalTarget(s.LocalTarget); ok && len(s.Services) == 0 {
		return []Service{{Name: "default", Port: port, Protocol: ProtocolTCP}}
	}
	services := make([]Service, len(s.Services))
	for i, service := range s.Services {
		service.setDefaults()
		services[i] = service
	}
	return services
}

// EffectiveAccess returns who may reach the service on a server whose default
// for TCP and UDP services is defaultTCP.
func (s Service) EffectiveAccess(defaultTCP Access) Access {
	switch {
	case s.Access != "":
		return s.Access
	// An empty list counts too: removing its last user must not open a port.
	case s.SharedWith != nil:
		return AccessOwner
	case s.Protocol.canonical().RoutedByPort():
		return defaultTCP
	}
	return AccessOwner
}

// AllowedPrefixes returns allowFrom as prefixes. It fails rather than skip an
// entry, because an empty list allows everyone.
func (s Service) AllowedPrefixes() ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, entry := range s.AllowFrom {
		prefix, err := parsePrefix(entry)
		if err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

// IdleTimeout returns ttl as a duration. Zero means never.
func (s *RDEAgentSpec) IdleTimeout() (time.Duration, error) {
	if s.TTL == nil {
		return 0, nil
	}
	return ParseDuration(s.TTL.String())
}

// FrozenTimeout returns stopAfter as a duration. Zero means never.
func (s *RDEAgentSpec) FrozenTimeout() (time.Duration, error) {
	if s.StopAfter == nil {
		return 72 * time.Hour, nil
	}
	return ParseDuration(s.StopAfter.String())
}

// HasSSH reports whether Warren itself serves SSH for the workload.
func (s *RDEAgentSpec) HasSSH() bool {
	return slices.ContainsFunc(s.Services, func(service Service) bool { return service.Protocol.canonical() == ProtocolSSH })
}

var durationSyntax = regexp.MustCompile(`^(?:(\d{1,5})d)?((?:\d{1,10}(?:\.\d{1,9})?[hms]){0,3})$`)

// ParseDuration reads a number of seconds, or days, hours, minutes and seconds
// as in 1d12h or 1.5h.
func ParseDuration(text string) (time.Duration, error) {
	// This is the largest ttl that an integer can express.
	const longest = math.MaxInt32 * time.Second

	if text != "" && strings.Trim(text, "0123456789") == "" {
		text += "s"
	}
	parts := durationSyntax.FindStringSubmatch(text)
	if text == "" || parts == nil {
		return 0, errors.New("must be a number of seconds, or a duration such as 30m, 1h30m or 1d")
	}
	days, _ := strconv.Atoi(parts[1])
	remainder, err := time.ParseDuration("0s" + parts[2])
	total := time.Duration(days)*24*time.Hour + remainder
	if err != nil || total < 0 || total > longest {
		return 0, errors.New("must be shorter than 68 years")
	}
	return total, nil
}

var localTargetSyntax = regexp.MustCompile(`^(?i:localhost|127\.0\.0\.1|\[::1\])?:(\d{1,5})$`)

func parseLocalTarget(target string) (port int32, ok bool) {
	parts := localTargetSyntax.FindStringSubmatch(target)
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseUint(parts[1], 10, 16)
	return int32(n), err == nil && n != 0
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, errors.New("must be an IP address or a CIDR such as 192.0.2.0/24")
	}
	// Gateways see IPv4 clients as IPv4, which a mapped prefix would never match.
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, nil
}
