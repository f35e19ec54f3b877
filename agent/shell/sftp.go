package shell

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"path"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

const (
	// maxSFTPPacket is the limit of both package sftp and OpenSSH, and maxSFTPData leaves room for a header.
	maxSFTPPacket = 256 << 10
	maxSFTPData   = maxSFTPPacket - 1024

	// These are types of SFTP packet.
	sftpVersion       = 2
	sftpOpen          = 3
	sftpClose         = 4
	sftpFstat         = 8
	sftpStatus        = 101
	sftpHandle        = 102
	sftpAttributes    = 105
	sftpExtended      = 200
	sftpExtendedReply = 201

	limitsExtension = "limits@openssh.com"
	fsyncExtension  = "fsync@openssh.com"
)

func (s *session) runSFTP(ctx context.Context, env Environment) error {
	dir := env.transferDir()
	stream := &sftpStream{channel: s.channel, out: lockedWriter{to: s.channel}, dir: dir}
	server, err := sftp.NewServer(stream, sftp.WithServerWorkingDirectory(dir), sftp.WithMaxTxPacket(maxSFTPData), sftp.WithAllocator())
	if err != nil {
		return err
	}
	// The session does not wait for a request that never ends, such as opening a FIFO.
	done := make(chan error, 1)
	go func() {
		defer stream.syncer.close()
		done <- server.Serve()
	}()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("SFTP: %w", err)
		}
		s.sendStatus(0) // Without it, scp reports a failure.
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// An sftpStream makes up for three gaps in package sftp. It answers the extension that lets OpenSSH
// copy in packets eight times as large, it resolves a relative path for statvfs, and it has fsync.
type sftpStream struct {
	channel ssh.Channel
	dir     string
	out     lockedWriter
	syncer  syncer

	// Read returns held, and then the next unread bytes of the channel, which end a packet.
	held   []byte
	unread int
	// Write collects a packet here, so that a reply of this type's own cannot split it.
	partial []byte
}

func (s *sftpStream) Read(p []byte) (n int, err error) {
	for len(s.held)+s.unread == 0 {
		if err := s.nextPacket(); err != nil {
			return 0, err
		}
	}
	if len(s.held) > 0 {
		n = copy(p, s.held)
		s.held = s.held[n:]
		return n, nil
	}
	n, err = s.channel.Read(p[:min(len(p), s.unread)])
	s.unread -= n
	return n, err
}

func (s *sftpStream) nextPacket() error {
	header := make([]byte, 5)
	if _, err := io.ReadFull(s.channel, header); err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(header)
	if length == 0 || length > maxSFTPPacket {
		return fmt.Errorf("a packet has %d bytes, and the limit is %d", length, maxSFTPPacket)
	}
	if kind := header[4]; kind != sftpExtended && kind != sftpOpen && kind != sftpClose {
		s.held, s.unread = header, int(length-1)
		return nil
	}

	body := make([]byte, length-1)
	if _, err := io.ReadFull(s.channel, body); err != nil {
		return err
	}
	var request struct {
		ID       uint32
		Name     string // of an extension, of a file to open, or of a handle to close
		Argument []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(body, &request); err != nil {
		return err
	}
	var target struct{ Path string }
	switch {
	case header[4] == sftpOpen:
		s.syncer.noteOpen(request.ID, s.resolve(request.Name))
	case header[4] == sftpClose:
		s.syncer.noteClose(request.ID, request.Name)
	case request.Name == fsyncExtension && ssh.Unmarshal(request.Argument, &target) == nil:
		s.held = s.syncer.request(request.ID, target.Path)
		return nil
	case request.Name == limitsExtension:
		_, err := s.out.Write(sftpPacket(sftpExtendedReply, ssh.Marshal(struct {
			ID                           uint32
			Packet, Read, Write, Handles uint64
		}{request.ID, maxSFTPPacket, maxSFTPData, maxSFTPData, 0})))
		return err
	case request.Name == "statvfs@openssh.com" && ssh.Unmarshal(request.Argument, &target) == nil:
		target.Path = s.resolve(target.Path)
		request.Argument = ssh.Marshal(target)
	}
	s.held = sftpPacket(header[4], ssh.Marshal(request))
	return nil
}

func (s *sftpStream) resolve(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(s.dir, name)
}

func (s *sftpStream) Write(p []byte) (int, error) {
	s.partial = append(s.partial, p...)
	if len(s.partial) < 5 || len(s.partial)-4 < int(binary.BigEndian.Uint32(s.partial)) {
		return len(p), nil
	}
	packet := s.partial
	s.partial = s.partial[:0]
	if packet[4] == sftpVersion {
		type extension struct{ Name, Version string }
		packet = sftpPacket(sftpVersion, packet[5:], ssh.Marshal(extension{limitsExtension, "1"}), ssh.Marshal(extension{fsyncExtension, "1"}))
	} else {
		packet = s.syncer.answer(packet)
	}
	_, err := s.out.Write(packet)
	return len(p), err
}

// Close is called only after an error, to interrupt Read.
func (s *sftpStream) Close() error { return s.channel.Close() }

func sftpPacket(packetType byte, parts ...[]byte) []byte {
	body := bytes.Join(parts, nil)
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(1+len(body))), packetType), body...)
}
