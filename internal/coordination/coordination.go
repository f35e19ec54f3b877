// Package coordination is the part of etcd through which node daemons and the
// leader agree on when a Kubernetes Service sleeps. docs/internals/storage.md lists its keys.
//
// The leader alone writes the service list. Nodes follow it, and write their
// heartbeats, the traffic that they have seen, and requests for a wake. Times of
// day in these values are for people: decisions use durations and revisions.
package coordination

import (
	"encoding/binary"
	"encoding/json"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// Prefix starts every key.
const Prefix = "/scale-to-zero/"

// A Kind is a folder of keys.
type Kind string

// The kinds, and after each the type of its values.
const (
	List     Kind = "service-list/" // Service
	Activity Kind = "services/"     // Report
	Wakes    Kind = "wakes/"        // Report
	Nodes    Kind = "nodes/"        // Heartbeat
)

// Key returns a Service's key of this kind. A Service is identified by its first ClusterIP.
func (k Kind) Key(ip netip.Addr) string {
	if k == List && ip.Is4() {
		return Prefix + string(k) + strconv.FormatUint(uint64(binary.BigEndian.Uint32(ip.AsSlice())), 10)
	}
	return Prefix + string(k) + ip.String()
}

// A Service is one entry of the service list. It has all that a node needs to watch the Service.
type Service struct {
	IP netip.Addr `json:"ip"`
	// ReplicaCount is 0 while it is asleep or waking, and otherwise 1.
	ReplicaCount int       `json:"replica_count"`
	LastUpdated  time.Time `json:"last_updated"`
	NodeID       string    `json:"node_id"`

	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Workload is "deployment/NAME" or "statefulset/NAME".
	Workload   string      `json:"workload"`
	Phase      sleep.Phase `json:"phase"`
	IdleMillis int64       `json:"idle_ms"`

	// SecondIP is the other ClusterIP of a dual-stack Service.
	SecondIP    netip.Addr     `json:"second_ip,omitzero"`
	ExternalIPs []netip.Addr   `json:"external_ips,omitempty"`
	Ports       []Port         `json:"ports"`
	Backends    []Backends     `json:"backends,omitempty"`
	Ignore      []netip.Prefix `json:"ignore,omitempty"`
}

// Idle returns how long the Service must go without traffic before it sleeps.
func (s *Service) Idle() time.Duration { return time.Duration(s.IdleMillis) * time.Millisecond }

// A Port is a port of a Service.
type Port struct {
	Port     uint16 `json:"port"`
	NodePort uint16 `json:"node_port,omitempty"`
	UDP      bool   `json:"udp,omitempty"`
}

// Backends are the pods that serve one port, without those that are terminating.
type Backends struct {
	Port uint16       `json:"port"`
	UDP  bool         `json:"udp,omitempty"`
	IPs  []netip.Addr `json:"ips"`
}

// A Report says when a node last saw traffic for a Service.
type Report struct {
	Data        ReportData `json:"service_data"`
	LastUpdated time.Time  `json:"last_updated"`
	NodeID      string     `json:"node_id"`
}

// ReportData gives the time of the last packet twice: by the node's clock for people, and as an age
// for decisions.
type ReportData struct {
	LastPacketTime time.Time `json:"last_packet_time"`
	AgeMillis      int64     `json:"age_ms"`
}

// Age returns the time between the last packet and the report.
func (r *Report) Age() time.Duration {
	return time.Duration(max(r.Data.AgeMillis, 0)) * time.Millisecond
}

// A Heartbeat is the value of a node's key, which disappears with the node's lease.
type Heartbeat struct {
	NodeID string `json:"node_id"`
	// WatchingSince changes whenever the node may have missed traffic.
	WatchingSince time.Time `json:"watching_since"`
	// Problem says why the node is missing traffic now, if it is.
	Problem string `json:"problem,omitempty"`
	// Agreed is a revision of the list. For each Service that was announced by then, the node either
	// holds new connections or has requested a wake.
	Agreed int64 `json:"agreed,omitempty"`
}

// A Change is the new value of a key. Of Service, Report and Heartbeat, only the one for its Kind is
// set, and none if the key is gone or cannot be read.
type Change struct {
	Kind     Kind
	Revision int64
	Deleted  bool
	// IP is set for all kinds but Nodes, which has Node.
	IP   netip.Addr
	Node string

	Service   *Service
	Report    *Report
	Heartbeat *Heartbeat
}

// Decode reads a key. It returns false for one that it does not know.
func Decode(kv *mvccpb.KeyValue) (Change, bool) {
	folder, name, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), Prefix), "/")
	c := Change{Kind: Kind(folder + "/"), Revision: kv.ModRevision, Deleted: kv.CreateRevision == 0}
	c.IP, _ = netip.ParseAddr(name)
	switch c.Kind {
	case Nodes:
		c.Node, c.Heartbeat = name, decode[Heartbeat](kv.Value)
		return c, true
	case Activity, Wakes:
		c.Report = decode[Report](kv.Value)
	case List:
		if n, err := strconv.ParseUint(name, 10, 32); err == nil {
			c.IP = netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
		}
		if s := decode[Service](kv.Value); s != nil && s.IP == c.IP {
			c.Service = s
		}
	default:
		return c, false
	}
	return c, c.IP.IsValid() && c.Kind.Key(c.IP) == string(kv.Key)
}

func decode[T any](data []byte) *T {
	value := new(T)
	if json.Unmarshal(data, value) != nil {
		return nil
	}
	return value
}

// Encode returns a value for etcd.
func Encode[T Service | Report | Heartbeat](value *T) string {
	data, _ := json.Marshal(value) // These types have nothing that could fail.
	return string(data)
}
