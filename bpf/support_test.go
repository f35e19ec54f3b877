//go:build linux

package bpf

import (
	"regexp"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMissingCapabilitiesAreNamed(t *testing.T) {
	const network = 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW
	for effective, want := range map[uint64][]string{
		0:                         {"CAP_BPF", "CAP_PERFMON", "CAP_NET_ADMIN", "CAP_NET_RAW"},
		network | 1<<unix.CAP_BPF: {"CAP_PERFMON"},
		1 << unix.CAP_SYS_ADMIN:   {"CAP_NET_ADMIN", "CAP_NET_RAW"},
		network | 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON: nil,
		network | 1<<unix.CAP_SYS_ADMIN:                 nil,
	} {
		var named []string
		if err := checkCapabilities(effective); err != nil {
			named = regexp.MustCompile(`CAP_\w+`).FindAllString(err.Error(), -1)
		}
		if !slices.Equal(named, want) {
			t.Errorf("with %#x it names %q, want %q", effective, named, want)
		}
	}
}
