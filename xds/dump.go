package xds

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

// dump writes {"resources": [...]} with one resource on each line.
func dump(to io.Writer, c catalog) error {
	w, separator := bufio.NewWriter(to), ""
	_, _ = w.WriteString(`{"resources": [`) // Flush returns any error.
	for _, typeURL := range order {
		for _, name := range slices.Sorted(maps.Keys(c[typeURL])) {
			message, err := c[typeURL][name].GetResource().UnmarshalNew()
			if err != nil {
				return err
			}
			text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(pack(redact(message)))
			if err != nil {
				return err
			}
			line := bytes.NewBufferString(separator + "\n")
			if err := json.Compact(line, text); err != nil {
				return err
			}
			if _, err := line.WriteTo(w); err != nil {
				return err
			}
			separator = ","
		}
	}
	_, _ = w.WriteString("\n]}\n")
	return w.Flush()
}

// redact leaves of a secret only its name, and of agents' tokens only their number.
func redact(message proto.Message) proto.Message {
	switch m := message.(type) {
	case *tlsv3.Secret:
		return &tlsv3.Secret{Name: m.GetName()}
	case *cluster.Cluster:
		workload, _ := unpack[gatewaypb.Workload](m.GetMetadata()) // A cluster with a bad one is never held.
		// Another server's metadata may be anything.
		if m.Metadata = nil; workload != nil {
			clear(workload.TokenHashes)
			m.Metadata = metadata(workload)
		}
	}
	return message
}
