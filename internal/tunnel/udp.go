package tunnel

import (
	"errors"
	"net"
	"syscall"
)

// lossyUDP treats a packet that cannot be sent as one that was lost. quic-go
// would end the connection, but a laptop has no route for a moment at every
// change of network, and the connection is meant to outlive that.
type lossyUDP struct{ *net.UDPConn }

func (c lossyUDP) WriteTo(p []byte, addr net.Addr) (int, error) {
	_, err := c.UDPConn.WriteTo(p, addr)
	return len(p), permanentError(err)
}

func (c lossyUDP) WriteMsgUDP(p, oob []byte, addr *net.UDPAddr) (n, oobn int, err error) {
	_, _, err = c.UDPConn.WriteMsgUDP(p, oob, addr)
	return len(p), len(oob), permanentError(err)
}

// permanentError returns err if trying again cannot help, and otherwise nil. EIO counts as
// permanent because it tells quic-go to do without segmentation offload.
func permanentError(err error) error {
	if errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.EIO) {
		return err
	}
	return nil
}
