//go:build linux

package node

import (
	"cmp"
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

// resyncInterval is how often the interfaces are read without a notification. That retries a hook that
// failed, and makes up for a lost notification.
const resyncInterval = 10 * time.Second

// hooks keeps the programs attached to the interfaces as those come and go.
type hooks struct {
	config   Config
	datapath *bpf.Datapath
	// holdsHost is whether the host's own SYNs are seen and held.
	holdsHost bool
	hostHooks []io.Closer
	// attached is keyed by interface index, which the kernel does not reuse soon.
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
		h.hostHooks = append(h.hostHooks, sockets)
	}
	if output, err := datapath.AttachOutput(); err != nil {
		config.Logger.Warn("clients on the host's network will wake a Service, but be refused until it is up", "reason", err)
	} else {
		h.hostHooks = append(h.hostHooks, output)
		h.holdsHost = true
	}
	return h, nil
}

// findCgroup2 returns where cgroup version 2 is mounted. The hybrid layout has it in a subdirectory.
func findCgroup2(mount string) (string, error) {
	for _, path := range []string{mount, filepath.Join(mount, "unified")} {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			return path, nil
		}
	}
	return "", fmt.Errorf(`no cgroup of version 2 is mounted at %s or in its folder "unified"; mount the node's /sys/fs/cgroup there, or do without socket hooks with --cgroup=none`, mount)
}

// socketsSeenAsPackets lists those clients of the socket hooks that the packet hooks also see, with
// their real addresses.
func (h *hooks) socketsSeenAsPackets() []netip.Prefix {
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
	for _, l := range h.hostHooks {
		l.Close()
	}
}

// follow calls sync after each change to the node's network, until ctx ends.
func (h *hooks) follow(ctx context.Context, changed func([]netip.Addr, error)) {
	retry := backoff.Backoff{Min: time.Second, Max: resyncInterval}
	notifications, err := subscribe()
	for err != nil {
		changed(nil, fmt.Errorf("cannot follow the node's interfaces: %w", err))
		if !retry.Wait(ctx) {
			return
		}
		notifications, err = subscribe()
	}
	defer notifications.Close()
	defer context.AfterFunc(ctx, func() { notifications.Close() })()
	for ctx.Err() == nil {
		changed(h.sync())
		// Each sync reads everything, so neither a notification's content nor its loss matters.
		_ = notifications.SetReadDeadline(time.Now().Add(resyncInterval))
		_, _ = notifications.Receive()
		const burst = 10 * time.Millisecond
		_ = notifications.SetReadDeadline(time.Now().Add(burst))
		for err = nil; err == nil; {
			_, err = notifications.Receive()
		}
	}
}

// sync attaches the programs to new interfaces and forgets those that are gone. It returns the node's
// addresses, and why an interface is not watched.
func (h *hooks) sync() (addresses []netip.Addr, problem error) {
	network, err := readNetwork()
	if err != nil {
		return nil, fmt.Errorf("listing the node's interfaces: %w", err)
	}
	present := map[int]bool{}
	for _, link := range network.links {
		attrs, candidates := link.Attrs(), h.candidateHooks(link, network)
		present[attrs.Index] = len(candidates) > 0
		if present[attrs.Index] && h.attached[attrs.Index] == nil {
			problem = cmp.Or(problem, h.attach(attrs, candidates))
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

// candidateHooks lists the hooks to try on an interface, best first. It returns none if the interface
// needs no watching.
func (h *hooks) candidateHooks(link netlink.Link, network network) []bpf.Hook {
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
		// XDP cannot tell that the NIC has stripped a frame's VLAN tag, and would hold the frame
		// without it. TCX passes the frame on, to be held at the VLAN's own interface.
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

func (h *hooks) attach(attrs *netlink.LinkAttrs, candidates []bpf.Hook) error {
	var reasons []string
	for _, hook := range candidates {
		l, err := h.datapath.Attach(hook, attrs.Index)
		if errors.Is(err, unix.ENODEV) {
			return nil // The interface's pod has just been deleted.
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
