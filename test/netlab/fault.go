//go:build linux

package netlab

import (
	"fmt"
	"strings"
)

// A Fault drops packets on the bridge, where neither end is told of it.
type Fault struct {
	table string
}

// Partition drops everything between two groups of hosts.
func (l *Lab) Partition(some, others []*Host) (*Fault, error) {
	return l.drop(ports(some), ports(others), "")
}

// CutOff drops everything between a group of hosts and all the others.
func (l *Lab) CutOff(hosts ...*Host) (*Fault, error) {
	return l.drop(ports(hosts), "!= "+ports(hosts), "")
}

// Lose drops a random share of the packets to the hosts, and of those from them.
func (l *Lab) Lose(percent int, hosts ...*Host) (*Fault, error) {
	return l.drop(ports(hosts), "!= "+ports(hosts), fmt.Sprint("numgen random mod 100 < ", percent))
}

// BlockUDP drops the datagrams to and from the hosts.
func (l *Lab) BlockUDP(hosts ...*Host) (*Fault, error) {
	return l.drop(ports(hosts), "!= "+ports(hosts), "ip protocol udp")
}

// PartitionUDP drops the datagrams between two groups of hosts.
func (l *Lab) PartitionUDP(some, others []*Host) (*Fault, error) {
	return l.drop(ports(some), ports(others), "ip protocol udp")
}

// drop lets ARP pass. Without it a sender would be told "no route to host".
func (l *Lab) drop(some, others, which string) (*Fault, error) {
	f := &Fault{table: fmt.Sprintf("bridge %s_fault%d", l.bridge, l.next())}
	_, err := RunNFT(nil, fmt.Sprintf(`table %s {
		counter dropped {}
		chain forward {
			type filter hook forward priority 0
			iifname %[2]s oifname %[3]s ether type ip %[4]s counter name dropped drop
			iifname %[3]s oifname %[2]s ether type ip %[4]s counter name dropped drop
		}
	}`, f.table, some, others, which))
	return f, err
}

func ports(hosts []*Host) string {
	var names []string
	for _, h := range hosts {
		names = append(names, `"`+h.port+`"`)
	}
	return "{ " + strings.Join(names, ", ") + " }"
}

// Dropped returns how many packets the fault has dropped so far.
func (f *Fault) Dropped() (packets int, err error) {
	out, err := RunNFT(nil, "list counter "+f.table+" dropped")
	if err != nil {
		return 0, err
	}
	_, count, _ := strings.Cut(out, "packets ")
	if _, err := fmt.Sscan(count, &packets); err != nil {
		return 0, fmt.Errorf("reading the counter in %q: %w", out, err)
	}
	return packets, nil
}

// Heal ends the fault.
func (f *Fault) Heal() error {
	_, err := RunNFT(nil, "delete table "+f.table)
	return err
}
