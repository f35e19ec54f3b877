// Package exchange is traffic that both ends verify: they work out every byte from
// an order, so either can tell content that is wrong, misrouted or cut short.
package exchange

import (
	"errors"
	"fmt"
	"io"
	"testing/iotest"
	"time"
)

// An Order says what an exchange is to carry.
type Order struct {
	// Service is the Name of the Backend that is meant. ID is this exchange's alone.
	Service, ID string
	Up, Down    int
	// Pause follows each chunk.
	Pause time.Duration
	Cut   Cut
}

func (o Order) String() string {
	return fmt.Sprintf("%s %s %d %d %d %d", o.Service, o.ID, o.Up, o.Down, o.Pause, o.Cut)
}

// A Cut is a way in which one end breaks an exchange off on purpose, halfway through.
type Cut int

// The cuts. The zero Cut is none.
const (
	// ClientStopsSending cuts the upload.
	ClientStopsSending Cut = iota + 1
	// ClientStopsReading cuts the download.
	ClientStopsReading
	// BackendStopsSending cuts it from the other end.
	BackendStopsSending
)

var errCut = errors.New("cut on purpose")

func (o Order) upload() io.Reader {
	return o.cutAt(ClientStopsSending, content(o.ID, "up", o.Up), o.Up/2)
}

func (o Order) download() io.Reader {
	return o.cutAt(BackendStopsSending, content(o.ID, "down", o.Down), o.Down/2)
}

// limitAnswer returns as much of an answer as the client is to read.
func (o Order) limitAnswer(answer io.Reader) io.Reader {
	return o.cutAt(ClientStopsReading, answer, o.Down/2)
}

func (o Order) cutAt(cut Cut, r io.Reader, size int) io.Reader {
	if o.Cut != cut {
		return r
	}
	return io.MultiReader(io.LimitReader(r, int64(size)), iotest.ErrReader(errCut))
}
