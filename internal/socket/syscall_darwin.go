package socket

import "golang.org/x/sys/unix"

func receive(fd uintptr, p []byte) (int, error) { return unix.Read(int(fd), p) }

func send(fd uintptr, p []byte) (int, error) { return unix.Write(int(fd), p) }
