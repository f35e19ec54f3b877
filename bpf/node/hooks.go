//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/internal/backoff"
)

// resyncInterval is how soon a hook that failed is tried again, or a lost notice is made up for.
const resyncInterval = 10 * time.Second

// hooks keeps the programs attached to the interfaces as those come and go.
type hooks struct {
	config   Config
	datapath *bpf.Datapath
	// holdsHost is whether the host's own SYNs are seen and held.
	holdsHost bool
	fixed     []io.Closer
	// attached is by the interfaces' indexes, which the kernel does not use again soon.
	attached map[int]io.Closer
}

func newHooks(config Config, datapath *bpf.Datapath) (*hooks, error) {
	h := &hooks{config: config, datapath: datapath, attached: map[int]io.Closer{}}
	if config.Cgroup == "" {
		config.Logger.Warn("doing without socket hooks: kubelet probes will count as traffic")
	} else {
		path, err := findCgroup2(config.Cgroup)
		if err != nil {
			return nil, err
		}
		sockets, err := datapath.AttachCgroup(path)
		if err != nil {
			return nil, err
		}
		h.fixed = append(h.fixed, sockets)
	}
	if output, err := datapath.AttachOutput(); err != nil {
		config.Logger.Warn("clients on the host's network will wake a Service, but be refused until it is up", "reason", err)
	} else {
		h.fixed, h.holdsHost = append(h.fixed, output), true
	}
	return h, nil
}

// findCgroup2 allows for the hybrid layout, which has version 2 in a folder.
func findCgroup2(mount string) (string, error) {
	for _, path := range []string{mount, filepath.Join(mount, "unified")} {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return path, nil
		}
	}
	return "", fmt.Errorf(`no cgroup of version 2 is mounted at %s or in its folder "unified"; mount the node's /sys/fs/cgroup there, or do without socket hooks with --cgroup=none`, mount)
}

// seenAsPackets lists the socket hooks' clients that other hooks see too, and with their addresses.
func (h *hooks) seenAsPackets() []netip.Prefix {
	switch {
	case h.config.TranslatesAtConnect:
		return nil
	case h.holdsHost:
		return []netip.Prefix{bpf.PodSockets(), bpf.HostSockets()}
	}
	return []netip.Prefix{bpf.PodSockets()}
}

func (h *hooks) close() {
	for _, l := range h.attached {
		l.Close()
	}
	for _, l := range h.fixed {
		l.Close()
	}
}

// follow calls sync after each change to the node's network, until ctx ends.
func (h *hooks) follow(ctx context.Context, changed func([]netip.Addr, error)) {
	notices, err := subscribe()
	for retry := (backoff.Backoff{Min: time.Second, Max: resyncInterval}); err != nil; notices, err = subscribe() {
		if changed(nil, fmt.Errorf("cannot follow the node's interfaces: %w", err)); !retry.Wait(ctx) {
			return
		}
	}
	defer notices.Close()
	defer context.AfterFunc(ctx, func() { notices.Close() })()
	for ctx.Err() == nil {
		changed(h.sync())
		// A notice's content does not matter, nor that some were lost.
		_ = notices.SetReadDeadline(time.Now().Add(resyncInterval))
		_, _ = notices.Receive()
		const burst = 10 * time.Millisecond
		_ = notices.SetReadDeadline(time.Now().Add(burst))
		for err = nil; err == nil; {
			_, err = notices.Receive()
		}
	}
}

// sync returns the node's addresses, and why an interface is not watched.
func (h *hooks) sync() (addresses []netip.Addr, problem error) {
	network, err := readNetwork()
	if err != nil {
		return nil, fmt.Errorf("listing the node's interfaces: %w", err)
	}
	present := map[int]bool{}
	for _, link := range network.links {
		attrs := link.Attrs()
		choices := h.choices(link, network)
		if len(choices) == 0 {
			continue
		}
		if present[attrs.Index] = true; h.attached[attrs.Index] == nil {
			if err := h.attach(attrs, choices); err != nil && problem == nil {
				problem = err
			}
		}
	}
	for index, l := range h.attached {
		if !present[index] {
			l.Close()
			delete(h.attached, index)
		}
	}
	for _, name := range h.config.NICs {
		if !slices.ContainsFunc(network.links, func(link netlink.Link) bool { return link.Attrs().Name == name && isEthernet(link) }) {
			problem = fmt.Errorf("--nics names %s, but the node has no such Ethernet interface", name)
		}
	}
	return network.addresses, problem
}

func isEthernet(link netlink.Link) bool { return link.Attrs().EncapType == "ether" }

// choices lists the hooks to try on an interface, if it needs one.
func (h *hooks) choices(link netlink.Link, network network) []bpf.Hook {
	attrs, veth := link.Attrs(), link.Type() == "veth"
	// A node that is itself a container has a veth for its NIC.
	nic := link.Type() == "device" && attrs.Flags&net.FlagUp != 0 || veth && network.uplinks[attrs.Index]
	if len(h.config.NICs) > 0 {
		nic = slices.Contains(h.config.NICs, attrs.Name)
	}
	pod := veth && attrs.NetNsID >= 0 && !network.uplinks[attrs.Index]
	switch {
	case !isEthernet(link):
	case nic && h.config.NICHook != "":
		return []bpf.Hook{h.config.NICHook}
	case link.Type() == "vlan", nic && network.vlans:
		// XDP cannot tell that a card has taken a frame's tag off, and would hold it
		// without. TCX passes it on, to be held at the VLAN's own interface.
		return []bpf.Hook{bpf.TCX, bpf.GenericXDP}
	case nic && veth:
		return []bpf.Hook{bpf.GenericXDP, bpf.TCX}
	case nic:
		return []bpf.Hook{bpf.XDP, bpf.TCX, bpf.GenericXDP}
	case pod && h.config.PodHook != "":
		return []bpf.Hook{h.config.PodHook}
	case pod:
		return []bpf.Hook{bpf.TCX, bpf.GenericXDP}
	}
	return nil
}

func (h *hooks) attach(attrs *netlink.LinkAttrs, choices []bpf.Hook) error {
	var reasons []string
	for _, hook := range choices {
		l, err := h.datapath.Attach(hook, attrs.Index)
		if errors.Is(err, unix.ENODEV) {
			return nil // Its pod has just gone.
		} else if err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		h.attached[attrs.Index] = l
		details := []any{"interface", attrs.Name, "hook", hook}
		if len(reasons) > 0 {
			details = append(details, "passed_over", reasons)
		}
		h.config.Logger.Info("watching an interface", details...)
		return nil
	}
	return fmt.Errorf("cannot watch the interface %s: %s", attrs.Name, strings.Join(reasons, "; "))
}
