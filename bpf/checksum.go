//go:build linux

package bpf

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A parsedPacket has the parts that its checksum covers.
type parsedPacket struct {
	// addresses are the source and then the destination.
	addresses []byte
	// segment is the TCP or UDP header and all that follows.
	segment []byte
}

// parse needs no checks: the classifier holds only packets that are whole.
func (e WakeEvent) parse() parsedPacket {
	ip := e.Packet
	if e.ifindex != 0 {
		ip = ip[12:]
		for t := binary.BigEndian.Uint16(ip); t == unix.ETH_P_8021Q || t == unix.ETH_P_8021AD; t = binary.BigEndian.Uint16(ip) {
			ip = ip[4:]
		}
		ip = ip[2:]
	}
	if ip[0]>>4 == 4 {
		return parsedPacket{ip[12:20], ip[ip[0]&15*4 : binary.BigEndian.Uint16(ip[2:])]}
	}
	next, rest := ip[6], ip[40:][:binary.BigEndian.Uint16(ip[4:])]
	for uint16(next) != e.Endpoint.Protocol {
		next, rest = rest[0], rest[(int(rest[1])+1)*8:]
	}
	return parsedPacket{ip[8:40], rest}
}

// finishChecksum completes a checksum that a sender on this machine had left to the network card.
// Any other checksum stays as it is, so that a damaged packet is still recognised.
func (p parsedPacket) finishChecksum(to Endpoint) {
	field := p.segment[6:]
	if to.IsTCP() {
		field = p.segment[16:]
	}
	pseudoHeader := onesComplementSum(uint32(to.Protocol)+uint32(len(p.segment)), p.addresses)
	if binary.BigEndian.Uint16(field) != pseudoHeader {
		return
	}
	checksum := ^onesComplementSum(0, p.segment)
	if checksum == 0 {
		checksum = 0xffff
	}
	binary.BigEndian.PutUint16(field, checksum)
}

// onesComplementSum adds data to total as RFC 1071 describes.
func onesComplementSum(total uint32, data []byte) uint16 {
	for i, b := range data {
		total += uint32(b) << (8 * (1 - i%2))
	}
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return uint16(total)
}
