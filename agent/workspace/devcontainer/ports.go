package devcontainer

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/internal/setup"
)

// portSettings collects forwardPorts, portsAttributes and otherPortsAttributes.
type portSettings struct {
	forwarded []uint16
	described []setup.PortAttribute
	others    setup.PortAttribute
}

// parsePorts reads PORT or FROM-TO. It drops what comes before a colon, because all services share one localhost.
func parsePorts(text string) (from, to uint16, ok bool) {
	first, last, isRange := strings.Cut(text[strings.LastIndex(text, ":")+1:], "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
	return uint16(low), uint16(high), lowErr == nil && highErr == nil && 0 < low && low <= high
}

func (p *portSettings) forward(ports value) {
	for _, v := range ports.list() {
		switch port, to, ok := parsePorts(strings.TrimSuffix(v.scalar(), "/tcp")); {
		case !ok || port != to:
			v.doc.leaveOut(v.at(), "%q is not one TCP port", v.scalar())
		case !slices.Contains(p.forwarded, port) && p.hasRoom(v):
			p.forwarded = append(p.forwarded, port)
		}
	}
}

func (p *portSettings) describe(key string, v value) {
	from, to, ok := parsePorts(key)
	if !ok {
		v.doc.leaveOut(v.at(), "only a port or a range of ports can have attributes")
		return
	}
	p.described = slices.DeleteFunc(p.described, func(old setup.PortAttribute) bool { return old.From == from && old.To == to })
	if p.hasRoom(v) {
		p.described = append(p.described, readAttribute(from, to, v))
	}
}

func (p *portSettings) describeOthers(v value) { p.others = readAttribute(1, math.MaxUint16, v) }

func (p *portSettings) hasRoom(v value) bool {
	full := len(p.forwarded)+len(p.described) >= maxPorts
	if full {
		v.doc.leaveOut(position(v.doc.name), "only the first %d settings for ports are used", maxPorts)
	}
	return !full
}

func readAttribute(from, to uint16, v value) setup.PortAttribute {
	if protocol := v.get("protocol"); protocol.text() == "https" {
		v.doc.leaveOut(protocol.at(), "a port's link speaks plain HTTP to it")
	}
	return setup.PortAttribute{From: from, To: to, Label: oneLine(v.get("label").scalar()), Ignore: v.get("onAutoForward").text() == "ignore"}
}

// attributes puts the narrowest entries first, since the first one that has a port counts.
func (p *portSettings) attributes() (all []setup.PortAttribute) {
	slices.SortStableFunc(p.described, func(a, b setup.PortAttribute) int { return int(a.To-a.From) - int(b.To-b.From) })
	if p.others.Ignore || p.others.Label != "" {
		p.described = append(p.described, p.others)
	}
	for _, port := range p.forwarded {
		attribute := setup.PortAttribute{From: port, To: port, Forward: true}
		if i := slices.IndexFunc(p.described, func(a setup.PortAttribute) bool { return a.From <= port && port <= a.To }); i >= 0 {
			attribute.Label = p.described[i].Label
		}
		all = append(all, attribute)
	}
	return append(all, slices.DeleteFunc(p.described, func(a setup.PortAttribute) bool {
		return a.From == a.To && slices.Contains(p.forwarded, a.From)
	})...)
}
