// Package firewall limits where the processes of a network namespace can connect. The control plane
// decides the Rules, and "warren-workspace firewall" sets them from a helper container.
package firewall

import (
	"cmp"
	"net/netip"
	"slices"
)

// Command is the argument of warren-workspace that leads to Main.
const Command = "firewall"

// The arguments of Main. Apply and Route are followed by Rules in JSON.
const (
	// Apply sets the rules and exits.
	Apply = "apply"
	// Route sets the rules, and forwards by them for the network namespace of PID 1.
	Route = "route"
	// Join is that PID 1. It prints Ready once its only way out leads through Route.
	Join = "join"
)

// Ready is the line that Join prints.
const Ready = "ready"

// Rules say where a namespace may connect. The narrowest range that has an address decides, Open
// wins a tie, and an address in no range is open. Loopback and DNS always work, nothing comes in
// but replies, and no IPv6 leaves.
type Rules struct {
	Closed []netip.Prefix `json:"closed,omitempty"`
	Open   []netip.Prefix `json:"open,omitempty"`
	// Ports are open for TCP even in a closed range.
	Ports []netip.AddrPort `json:"ports,omitempty"`
}

type rule struct {
	to   netip.Prefix
	open bool
}

// ordered returns the ranges so that the first match decides.
func (r Rules) ordered() (rules []rule) {
	for _, prefix := range r.Open {
		rules = append(rules, rule{prefix.Masked(), true})
	}
	for _, prefix := range r.Closed {
		rules = append(rules, rule{prefix.Masked(), false})
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(b.to.Bits(), a.to.Bits()) })
	return rules
}

// Permits reports whether the ranges leave an address open.
func (r Rules) Permits(addr netip.Addr) bool {
	for _, rule := range r.ordered() {
		if rule.to.Contains(addr.Unmap().WithZone("")) {
			return rule.open
		}
	}
	return true
}
