//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// checkSupport names what the process or the kernel lacks.
func checkSupport() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("reading this process's capabilities: %w", err)
	}
	if err := checkCapabilities(uint64(sets[1].Effective)<<32 | uint64(sets[0].Effective)); err != nil {
		return err
	}
	for _, feature := range []struct {
		name string
		err  error
	}{
		{"the bpf system call (CONFIG_BPF_SYSCALL)", features.HaveMapType(ebpf.Array)},
		{"BPF ring buffers (Linux 5.8)", features.HaveMapType(ebpf.RingBuf)},
		{"BPF on cgroups (CONFIG_CGROUP_BPF)", features.HaveProgramType(ebpf.CGroupSockAddr)},
		{"bpf_ktime_get_coarse_ns (Linux 5.11)", features.HaveProgramHelper(ebpf.XDP, asm.FnKtimeGetCoarseNs)},
	} {
		switch {
		case feature.err == nil:
		case errors.Is(feature.err, unix.EPERM), errors.Is(feature.err, unix.EACCES):
			return fmt.Errorf("the bpf system call is refused although the capabilities are there; a seccomp profile, AppArmor, SELinux or a user namespace is in the way: %w", feature.err)
		default:
			return fmt.Errorf("the kernel lacks %s: %w", feature.name, feature.err)
		}
	}
	return nil
}

func checkCapabilities(effective uint64) error {
	const admin = 1 << unix.CAP_SYS_ADMIN
	var missing []string
	for _, c := range []struct {
		anyOf uint64
		text  string
	}{
		{1<<unix.CAP_BPF | admin, "CAP_BPF (to load programs)"},
		{1<<unix.CAP_PERFMON | admin, "CAP_PERFMON (for programs that parse packets)"},
		{1 << unix.CAP_NET_ADMIN, "CAP_NET_ADMIN (to attach them)"},
		{1 << unix.CAP_NET_RAW, "CAP_NET_RAW (to send on the host's own held packets)"},
	} {
		if effective&c.anyOf == 0 {
			missing = append(missing, c.text)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("this process lacks %s; in a pod, add that to securityContext.capabilities and run as user 0", strings.Join(missing, ", "))
	}
	return nil
}
