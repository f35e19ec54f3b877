package tunnel

import (
	"errors"
	"net"
	"syscall"
)

// forgivingUDP treats a packet that cannot be sent as one that was lost. quic-go
// would end the connection, but a laptop has no route for a moment at every
// change of network, and the connection is meant to outlive that.
type forgivingUDP struct{ *net.UDPConn }

func (c forgivingUDP) WriteTo(p []byte, addr net.Addr) (int, error) {
	_, err := c.UDPConn.WriteTo(p, addr)
	return len(p), lasting(err)
}

func (c forgivingUDP) WriteMsgUDP(p, oob []byte, addr *net.UDPAddr) (n, oobn int, err error) {
	_, _, err = c.UDPConn.WriteMsgUDP(p, oob, addr)
	return len(p), len(oob), lasting(err)
}

// lasting returns err if trying again cannot help. EIO is how quic-go learns to
// do without segmentation offload.
func lasting(err error) error {
	if errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.EIO) {
		return err
	}
	return nil
}
