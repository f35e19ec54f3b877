// Package sharedir puts sockets and programs in the directory that the agent shares with the workload.
package sharedir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// maxPath is the longest socket path that every system takes.
const maxPath = 103

// ErrInUse is the error for a socket on which a process listens.
var ErrInUse = errors.New("another agent is using it")

// Listen opens a socket that any user can connect to, because the workload may run as any.
func Listen(path string) (net.Listener, error) {
	listener, err := TakeOver(path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil { //nolint:gosec // As said above.
		listener.Close()
		return nil, err
	}
	return listener, nil
}

// TakeOver listens on a socket, even if a killed agent has left one at path.
func TakeOver(path string) (net.Listener, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if len(path) > maxPath {
		return nil, fmt.Errorf("%s is longer than the %d bytes that a socket's path may have", path, maxPath)
	}
	if IsListening(path) {
		return nil, ErrInUse
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return net.Listen("unix", path)
}

// IsListening reports whether a process listens on a socket.
func IsListening(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// CopyProgram copies a program for any user to run, unless it is there already. Renaming leaves a
// running copy intact, and lets several processes do this at once.
func CopyProgram(source, target string) error {
	if sameContent(source, target) {
		return nil
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()

	dir, prefix := filepath.Dir(target), "."+filepath.Base(target)+".new"
	removeLeftovers(dir, prefix)
	to, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return err
	}
	defer os.Remove(to.Name())
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Chmod(0o755), to.Close()); err != nil {
		return err
	}
	return os.Rename(to.Name(), target)
}

// removeLeftovers keeps interrupted copies from piling up.
func removeLeftovers(dir, prefix string) {
	entries, _ := os.ReadDir(dir) // The copy that follows reports any problem.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), prefix) && time.Since(info.ModTime()) > time.Minute {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func sameContent(pathA, pathB string) bool {
	a, errA := os.Open(pathA)
	if errA != nil {
		return false
	}
	defer a.Close()
	b, errB := os.Open(pathB)
	if errB != nil {
		return false
	}
	defer b.Close()
	partA, partB := make([]byte, 64<<10), make([]byte, 64<<10)
	for errA == nil && errB == nil {
		var nA, nB int
		nA, errA = a.Read(partA)
		nB, errB = b.Read(partB)
		if !bytes.Equal(partA[:nA], partB[:nB]) {
			return false
		}
	}
	return errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF)
}
