package exchange

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// ChunkSize is how much is sent between pauses.
const ChunkSize = 8 << 10

// content returns bytes that both ends can work out, and that no other exchange
// and no other part of this one has.
func content(id, part string, size int) io.Reader {
	return io.LimitReader(rand.NewChaCha8(sha256.Sum256([]byte(id+" "+part))), int64(size))
}

// send writes r in chunks, with a pause after each.
func send(w io.Writer, r io.Reader, pause time.Duration) error {
	for {
		if _, err := io.CopyN(w, r, ChunkSize); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// verify reads got to its end, which must be where want ends. An error of got's
// is returned as it is, unless wrong bytes came before it.
func verify(got, want io.Reader) error {
	a, b := make([]byte, ChunkSize), make([]byte, ChunkSize)
	for at := 0; ; {
		n, err := got.Read(a)
		if m, _ := io.ReadFull(want, b[:n]); m < n {
			return fmt.Errorf("%w: more than the %d bytes that were sent", errCorrupt, at+m)
		}
		if !bytes.Equal(a[:n], b[:n]) {
			return fmt.Errorf("%w: between bytes %d and %d", errCorrupt, at, at+n)
		}
		at += n
		if errors.Is(err, io.EOF) {
			if missing, _ := io.Copy(io.Discard, want); missing > 0 {
				return fmt.Errorf("%w: a clean end after %d of %d bytes", ErrTruncated, at, at+int(missing))
			}
			return nil
		}
		if err != nil {
			return fmt.Errorf("after %d bytes: %w", at, err)
		}
	}
}

// signature is the first line of every answer.
func signature(service, id string) string { return service + " answers " + id + "\n" }

func verifySignature(r *bufio.Reader, service, id string) error {
	line, err := r.ReadString('\n')
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: a clean end after %q", ErrTruncated, line)
	case err != nil:
		return err
	case line != signature(service, id):
		return fmt.Errorf("%w: got %.100q, want %q", errMisrouted, line, signature(service, id))
	}
	return nil
}
