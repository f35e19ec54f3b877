package load

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lossTimeout is how long a client waits for an answer before it takes its datagrams for lost.
	lossTimeout = 200 * time.Millisecond
	// firstTimeout is how long after its end a flow still waits for its first answer.
	firstTimeout = 10 * time.Second
	// paceInterval is how often a paced client sends what is due.
	paceInterval = time.Millisecond
	socketBuffer = 4 << 20
)

// A UDPConn is what ServeUDP needs of a socket.
type UDPConn interface {
	SetReadBuffer(size int) error
	ReadFromUDPAddrPort(p []byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort(p []byte, to netip.AddrPort) (int, error)
}

// ServeUDP sends each datagram back, until conn is closed.
func ServeUDP(conn UDPConn) error {
	_ = conn.SetReadBuffer(socketBuffer) // The system may allow less.
	for datagram := make([]byte, 1<<16); ; {
		n, from, err := conn.ReadFromUDPAddrPort(datagram)
		if err != nil {
			return err
		}
		_, _ = conn.WriteToUDPAddrPort(datagram[:n], from) // The client counts it as lost.
	}
}

// Datagrams is a load on a UDP echo service.
type Datagrams struct {
	Flows, Size int
	// A flow keeps Window datagrams unanswered, or else all flows together send Rate a second whatever comes back.
	Window, Rate int
}

// A DatagramResult counts the datagrams of a load.
type DatagramResult struct {
	Sent, Answered float64
	Errs           []error
}

// Run sends for d, and then waits for the last answers.
func (l Datagrams) Run(addr string, d time.Duration) (total DatagramResult) {
	var mu sync.Mutex
	var flows sync.WaitGroup
	until := time.Now().Add(d)
	for range l.Flows {
		flows.Go(func() {
			sent, answered, err := l.runFlow(addr, until)
			mu.Lock()
			defer mu.Unlock()
			total.Sent, total.Answered = total.Sent+float64(sent), total.Answered+float64(answered)
			if err != nil {
				total.Errs = append(total.Errs, err)
			}
		})
	}
	flows.Wait()
	if total.Answered == 0 {
		total.Errs = append(total.Errs, errors.New("no datagram was answered"))
	}
	return total
}

func (l Datagrams) runFlow(addr string, until time.Time) (_, answered int64, _ error) {
	conn, err := net.Dial("udp", addr)
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close()
	_ = conn.(*net.UDPConn).SetReadBuffer(socketBuffer)
	var sent atomic.Int64
	out := make([]byte, l.Size)
	send := func(count int64) {
		for range count {
			fillDatagram(out, uint64(sent.Add(1)))
			_, _ = conn.Write(out) // It counts as lost.
		}
	}
	send(int64(max(l.Window, 1)))
	var pacer sync.WaitGroup
	defer pacer.Wait()
	if l.Rate > 0 {
		pacer.Go(func() {
			for began := time.Now(); time.Now().Before(until); time.Sleep(paceInterval) {
				send(int64(time.Since(began).Seconds()*float64(l.Rate/l.Flows)) - sent.Load())
			}
		})
	}

	in, want := make([]byte, l.Size+1), make([]byte, l.Size)
	for {
		_ = conn.SetReadDeadline(time.Now().Add(lossTimeout)) // Read reports a closed socket.
		n, err := conn.Read(in)
		refill := int64(1)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			refill = int64(l.Window)
		case err != nil:
			return sent.Load(), answered, err
		default:
			if fillDatagram(want, binary.BigEndian.Uint64(in)); !bytes.Equal(in[:n], want) {
				return sent.Load(), answered, errors.New("a datagram came back changed")
			}
			answered++
		}
		switch sending := time.Now().Before(until); {
		case answered == 0 && time.Since(until) < firstTimeout:
			send(refill)
		case !sending && (err != nil || answered == sent.Load() && l.Rate == 0):
			return sent.Load(), answered, nil
		case sending && l.Rate == 0:
			send(refill)
		}
	}
}

// fillDatagram repeats a number, so that any one changed byte shows. The size is a multiple of 8.
func fillDatagram(datagram []byte, n uint64) {
	for ; len(datagram) > 0; datagram = datagram[8:] {
		binary.BigEndian.PutUint64(datagram, n)
	}
}
