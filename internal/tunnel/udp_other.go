//go:build !linux

package tunnel

import "net"

func newPacketConn(udp *net.UDPConn) net.PacketConn { return lossyUDP{udp} }
