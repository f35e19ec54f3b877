package ports

import (
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
)

// A program is what listens on a port.
type program struct {
	name     string
	isWarren bool
}

// warrenPrograms have the names as the kernel gives them, cut to 15 bytes.
var warrenPrograms = []string{"warren", "warrend", "warren-agent", "warren-workspac"}

// listeningPrograms returns the program on each port, as far as this user may see it. An agent in
// a container of its own may see only itself. This reads much of /proc, so it is not for every look.
//
//nolint:staticcheck // procfs recommends netlink for the tables, which some kernels lack.
func listeningPrograms() map[uint16]program {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// Whatever cannot be read only leaves a port without a name.
	v4, _ := fs.NetTCP()
	v6, _ := fs.NetTCP6()
	processes, _ := fs.AllProcs()

	sockets := map[string]uint16{}
	for _, row := range slices.Concat(v4, v6) {
		if row.St == tcpListen && reachedByLoopback(row.LocalAddr) {
			sockets[fmt.Sprintf("socket:[%d]", row.Inode)] = uint16(row.LocalPort)
		}
	}
	programs := map[uint16]program{}
	for _, process := range processes {
		files, _ := process.FileDescriptorTargets()
		for _, file := range files {
			if port, listens := sockets[file]; listens {
				name, _ := process.Comm()
				programs[port] = program{name: name, isWarren: process.PID == os.Getpid() || slices.Contains(warrenPrograms, name)}
				delete(sockets, file)
			}
		}
	}
	return programs
}
