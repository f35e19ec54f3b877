package fleet

import (
	"maps"
	"slices"
	"strings"

	"github.com/warren-rde/warren/crds"
)

// maxExactHosts keeps the certificate, which every handshake sends, below the
// 64 KiB that some clients accept.
const maxExactHosts = 500

// ExactHosts returns the one-label hosts that a certificate must name one by
// one, sorted, as of the last TakeWorkloads. The caller must not change them.
func (f *Fleet) ExactHosts() []string {
	if f.exactHosts.sorted == nil {
		f.exactHosts.sorted = slices.Sorted(maps.Keys(f.exactHosts.listed))
	}
	return f.exactHosts.sorted
}

// uncoveredHosts returns the hosts that a wildcard should cover but does not:
// curl and browsers refuse one directly on a single label, as in *.localhost.
func (f *Fleet) uncoveredHosts(w *workload) (hosts []string) {
	if w == nil || strings.Contains(f.settings.Domain, ".") {
		return nil
	}
	for _, service := range slices.Concat(w.services, w.foundServices()) {
		if service.Protocol == crds.ProtocolHTTP {
			hosts = append(hosts, w.agent.FlatHost(service.Name, f.settings.Domain))
		}
	}
	return hosts
}

// exactHosts lists up to maxExactHosts hosts, and the others wait for room. A listed host is never
// displaced.
type exactHosts struct {
	byIdentity      map[string][]string
	listed, waiting map[string]bool
	// sorted is nil after listed has changed.
	sorted []string
}

func newExactHosts() exactHosts {
	return exactHosts{byIdentity: map[string][]string{}, listed: map[string]bool{}, waiting: map[string]bool{}}
}

func (e *exactHosts) set(identity string, hosts []string) {
	old := e.byIdentity[identity]
	if slices.Equal(old, hosts) {
		return
	}
	e.byIdentity[identity] = hosts
	if len(hosts) == 0 {
		delete(e.byIdentity, identity)
	}
	for _, host := range old {
		if slices.Contains(hosts, host) {
			continue
		}
		delete(e.waiting, host)
		if e.listed[host] {
			delete(e.listed, host)
			e.sorted = nil
		}
	}
	for _, host := range hosts {
		if !e.listed[host] {
			e.waiting[host] = true
		}
	}
	for host := range e.waiting {
		if len(e.listed) == maxExactHosts {
			break
		}
		delete(e.waiting, host)
		e.listed[host], e.sorted = true, nil
	}
}
