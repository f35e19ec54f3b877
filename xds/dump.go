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

// Dump writes {"resources": [...]} with one resource on each line, and no secrets.
func (s Set) Dump(to io.Writer) error {
	w, separator := bufio.NewWriter(to), ""
	_, _ = w.WriteString(`{"resources": [`) // Flush returns any error.
	for _, typeURL := range Types {
		for _, name := range slices.Sorted(maps.Keys(s[typeURL])) {
			message, err := s[typeURL][name].GetResource().UnmarshalNew()
			if err != nil {
				return err
			}
			text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(Pack(redact(message)))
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

// redact keeps only the name of a secret, and only the number of an agent's tokens.
func redact(message proto.Message) proto.Message {
	switch m := message.(type) {
	case *tlsv3.Secret:
		return &tlsv3.Secret{Name: m.GetName()}
	case *cluster.Cluster:
		workload, _ := FromMetadata[gatewaypb.Workload](m.GetMetadata()) // A cluster with invalid metadata is never stored.
		// A foreign server's metadata is dropped, as it could contain secrets.
		m.Metadata = nil
		if workload != nil {
			clear(workload.TokenHashes)
			m.Metadata = Metadata(workload)
		}
	}
	return message
}
