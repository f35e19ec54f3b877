package shell

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

// These are codes of an SFTP status.
const (
	sftpOK      = 0
	sftpFailure = 4
)

// A syncer carries out SFTP's fsync. Package sftp keeps its files to itself, so the syncer opens each a
// second time. That package answers in order, so an fsync goes to it as an fstat, and is done when that is
// answered: by then all earlier writes are.
type syncer struct {
	mu sync.Mutex
	// pending has, by a request's ID, the function that takes its answer and returns the one to send.
	pending map[uint32]func(answer []byte) []byte
	files   map[string]*os.File // by their handles
	closed  bool
}

func (s *syncer) await(id uint32, answered func([]byte) []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending, s.files = map[uint32]func([]byte) []byte{}, map[string]*os.File{}
	}
	s.pending[id] = answered
}

// answer returns the packet to send in place of one from package sftp.
func (s *syncer) answer(packet []byte) []byte {
	id := binary.BigEndian.Uint32(packet[5:])
	s.mu.Lock()
	answered := s.pending[id]
	delete(s.pending, id)
	s.mu.Unlock()
	if answered == nil {
		return packet
	}
	return answered(packet)
}

func (s *syncer) noteOpen(id uint32, path string) {
	s.await(id, func(answer []byte) []byte {
		var opened struct{ Handle string }
		if answer[4] == sftpHandle && ssh.Unmarshal(answer[9:], &opened) == nil {
			s.keep(opened.Handle, reopen(path))
		}
		return answer
	})
}

func (s *syncer) noteClose(id uint32, handle string) {
	s.await(id, func(answer []byte) []byte {
		s.keep(handle, nil)
		return answer
	})
}

// request returns the packet to give package sftp in place of an fsync.
func (s *syncer) request(id uint32, handle string) []byte {
	s.await(id, func(answer []byte) []byte {
		if answer[4] != sftpAttributes {
			return answer // The handle is not open.
		}
		s.mu.Lock()
		file := s.files[handle]
		s.mu.Unlock()
		err := errors.New("this file cannot be synced")
		if file != nil {
			err = file.Sync()
		}
		status := struct {
			ID, Code          uint32
			Message, Language string
		}{ID: id, Code: sftpOK}
		if err != nil {
			status.Code, status.Message = sftpFailure, err.Error()
		}
		return sftpPacket(sftpStatus, ssh.Marshal(status))
	})
	return sftpPacket(sftpFstat, ssh.Marshal(struct {
		ID     uint32
		Handle string
	}{id, handle}))
}

// keep replaces a handle's file. Either may be nil.
func (s *syncer) keep(handle string, file *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeAll(s.files[handle])
	if file == nil || s.closed {
		closeAll(file)
		delete(s.files, handle)
	} else {
		s.files[handle] = file
	}
}

func (s *syncer) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, file := range s.files {
		file.Close()
	}
}

// reopen returns nil for what is not a plain file, because opening a device or a FIFO has effects.
func reopen(path string) *os.File {
	modes := []int{os.O_RDONLY, os.O_WRONLY} // Closing a writable file would tell watchers that it has changed.
	if runtime.GOOS == "windows" {
		modes = modes[1:] // Only a writer may sync there.
		if len(path) > 2 && path[2] == ':' {
			path = strings.TrimPrefix(path, "/") // SFTP writes C: as /C:.
		}
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	for _, mode := range modes {
		if file, err := os.OpenFile(path, mode, 0); err == nil {
			return file
		}
	}
	return nil
}
