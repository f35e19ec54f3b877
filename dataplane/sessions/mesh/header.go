package mesh

import (
	"fmt"
	"net/netip"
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
}

func (h Header) String() string {
	client := "-"
	if h.Client.IsValid() {
		client = h.Client.String()
	}
	return h.Cluster + " " + h.UID + " " + h.Service + " " + client
}

// ParseHeader ignores fields that a later version may add.
func ParseHeader(line string) (Header, error) {
	fields := strings.Split(line, " ")
	if len(fields) < 4 {
		return Header{}, fmt.Errorf("%q is not the start of a forwarded stream", line)
	}
	client, _ := netip.ParseAddr(fields[3])
	return Header{Cluster: fields[0], UID: fields[1], Service: fields[2], Client: client}, nil
}
