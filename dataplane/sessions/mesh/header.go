package mesh

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Accepted is the byte with which a gateway answers a Header to say that it holds the agent.
// The other gateway sends no data before that, so until then it is free to try elsewhere.
const Accepted = 1

// A Header is the first line of a forwarded stream.
type Header struct {
	Cluster, UID, Service string
	// Client is unknown for a stream that many requests share.
	Client netip.Addr
	// Port is the service's port as the sender knows it, or zero if the sender does not say.
	Port uint32
	// SSH says that the sender has authorised the client for a shell.
	SSH bool
}

func (h Header) String() string {
	client := "-"
	if h.Client.IsValid() {
		client = h.Client.String()
	}
	line := h.Cluster + " " + h.UID + " " + h.Service + " " + client + " " + strconv.Itoa(int(h.Port))
	if h.SSH {
		line += " ssh"
	}
	return line
}

// ParseHeader ignores fields that a later version may add.
func ParseHeader(line string) (Header, error) {
	fields := strings.Split(line, " ")
	if len(fields) < 4 {
		return Header{}, fmt.Errorf("%q is not the start of a forwarded stream", line)
	}
	h := Header{Cluster: fields[0], UID: fields[1], Service: fields[2]}
	h.Client, _ = netip.ParseAddr(fields[3])
	if len(fields) > 4 {
		port, _ := strconv.ParseUint(fields[4], 10, 16)
		h.Port = uint32(port)
	}
	h.SSH = len(fields) > 5 && fields[5] == "ssh"
	return h, nil
}
