//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// A Hook is a way to see the packets that arrive on an interface. Each is attached with a BPF
// link, so it never replaces another program.
type Hook string

// The hooks.
const (
	// TCX runs before any other TCX and tc programs. It needs Linux 6.6.
	TCX Hook = "tcx"
	// XDP runs in the driver. On a veth it costs most of the throughput.
	XDP Hook = "xdp"
	// GenericXDP works on any interface.
	GenericXDP Hook = "xdp-generic"
)

// Program returns the program behind a hook, for running on crafted packets.
func (d *Datapath) Program(hook Hook) *ebpf.Program {
	if hook == TCX {
		return d.programs.Programs["warren_tcx"]
	}
	return d.programs.Programs["warren_xdp"]
}

// Attach puts the classifier on an Ethernet interface.
func (d *Datapath) Attach(hook Hook, index int) (l io.Closer, err error) {
	switch hook {
	case TCX:
		l, err = link.AttachTCX(link.TCXOptions{Program: d.Program(hook), Interface: index, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
	case XDP:
		l, err = link.AttachXDP(link.XDPOptions{Program: d.Program(hook), Interface: index, Flags: link.XDPDriverMode})
	case GenericXDP:
		l, err = link.AttachXDP(link.XDPOptions{Program: d.Program(hook), Interface: index, Flags: link.XDPGenericMode})
	default:
		err = errors.New("there is no such hook")
	}
	switch {
	case err == nil:
		return l, nil
	case hook == TCX && errors.Is(err, ebpf.ErrNotSupported):
		err = errors.New("the kernel lacks it (Linux 6.6)")
	case hook != TCX && (errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST)):
		err = errors.New("another XDP program is attached")
	}
	return nil, fmt.Errorf("%s: %w", hook, err)
}

// AttachCgroup attaches the socket hooks to a cgroup of version 2, and so to all processes in and
// under it.
func (d *Datapath) AttachCgroup(path string) (io.Closer, error) {
	var all links
	for name, attach := range map[string]ebpf.AttachType{
		"warren_connect4": ebpf.AttachCGroupInet4Connect, "warren_connect6": ebpf.AttachCGroupInet6Connect,
		"warren_sendmsg4": ebpf.AttachCGroupUDP4Sendmsg, "warren_sendmsg6": ebpf.AttachCGroupUDP6Sendmsg,
		"warren_sockops": ebpf.AttachCGroupSockOps,
	} {
		l, err := attachCgroup(path, attach, d.programs.Programs[name])
		if errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("another program has that hook to itself: %w", err)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("attaching %s to the cgroup %s: %w", name, path, err), all.Close())
		}
		all = append(all, l)
	}
	return all, nil
}

// attachCgroup differs from link.AttachCgroup in never falling back on a kind of
// attachment that would outlive this process.
func attachCgroup(path string, attach ebpf.AttachType, program *ebpf.Program) (link.Link, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return link.AttachRawLink(link.RawLinkOptions{Target: int(dir.Fd()), Program: program, Attach: attach})
}

// AttachOutput holds the SYNs of the calling thread's network namespace.
func (d *Datapath) AttachOutput() (io.Closer, error) {
	if d.outputErr != nil {
		return nil, d.outputErr
	}
	var all links
	for _, family := range []link.NetfilterProtocolFamily{link.NetfilterProtoIPv4, link.NetfilterProtoIPv6} {
		// These priorities run before connection tracking, which has -200. Each takes only one
		// program.
		const firstPriority, lastPriority = -290, -280
		options := link.NetfilterOptions{Program: d.programs.Programs["warren_output"], ProtocolFamily: family, Hook: link.NetfilterInetLocalOut, Priority: firstPriority}
		l, err := link.AttachNetfilter(options)
		for errors.Is(err, unix.EBUSY) && options.Priority < lastPriority {
			options.Priority++
			l, err = link.AttachNetfilter(options)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("attaching to netfilter: %w", err), all.Close())
		}
		all = append(all, l)
	}
	return all, nil
}

type links []link.Link

func (all links) Close() (err error) {
	for _, l := range all {
		err = errors.Join(err, l.Close())
	}
	return err
}
