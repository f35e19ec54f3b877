package supervise

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// pageOutStep is the most address space to page out in one call, which nothing can interrupt.
const pageOutStep = 32 << 20

// OfferMemory has the kernel move the paused processes' memory to swap, until ctx ends. It does
// nothing on a machine without free swap. It takes Linux 5.10 and CAP_SYS_NICE, and may overlap Resume.
func (p *Paused) OfferMemory(ctx context.Context) error {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil || machine.Freeswap == 0 {
		return err
	}
	var firstErr error
	for _, process := range p.stopped {
		if err := pageOut(ctx, process); firstErr == nil && process.Exists() {
			firstErr = err
		}
	}
	return firstErr
}

func pageOut(ctx context.Context, process proc.Process) error {
	pidfd, err := unix.PidfdOpen(process.PID, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	entry, err := procfs.NewProc(process.PID)
	if err != nil || !process.Exists() {
		return err
	}
	mappings, err := entry.ProcMaps()
	if err != nil {
		return err
	}
	for _, m := range mappings {
		// Code is left where it is, for a quick wake. The kernel can drop it at any time without swap.
		for at := m.StartAddr; m.Perms.Write && m.Perms.Private && at < m.EndAddr && ctx.Err() == nil; at += pageOutStep {
			iovec := [2]uintptr{at, min(m.EndAddr-at, pageOutStep)}                                                                             // The address is in another process.
			_, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(pidfd), uintptr(unsafe.Pointer(&iovec)), 1, unix.MADV_PAGEOUT, 0, 0) //nolint:gosec // x/sys has no wrapper.
			if errors.Is(errno, unix.EPERM) || errors.Is(errno, unix.ENOSYS) {
				return fmt.Errorf("process_madvise: %w", errno)
			} else if errno != 0 {
				break // This mapping is locked in memory, or gone.
			}
		}
	}
	return nil
}
