//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const nodeDaemon = "node-daemon"

// loadDatapath returns nil, and says so in the report, if the kernel or this process cannot have one.
func (b *bench) loadDatapath() (*bpf.Datapath, error) {
	datapath, err := bpf.Load(nil)
	// A program that the verifier rejects is a failure.
	if rejected := new(*ebpf.VerifierError); err == nil || errors.As(err, rejected) {
		return datapath, err
	}
	b.printf("\nSkipped: %v.\n", err)
	return nil, nil
}

// A coordinator is a `warrend etcd` of one member.
type coordinator struct{ *rig.EtcdMember }

func startCoordinator(r *rig.Rig, host rig.Host) (*coordinator, error) {
	member, err := r.StartEtcdMember(rig.Options{Host: host}, identity.NewEtcdCertificate)
	return &coordinator{member}, err
}

// startNode runs `warrend node`, which hooks every interface of its network
// namespace, and unless it is told otherwise every socket of the machine.
func (c *coordinator) startNode(r *rig.Rig, host rig.Host, name string, flags ...string) (*rig.Server, error) {
	if !netlab.Isolated() {
		return nil, errors.New("a node daemon must not be run on this machine's own network")
	}
	return startWarrend(r, host, slices.Concat([]string{
		"node", "--name", name, "--cgroup=none", "--etcd-coordination", "--etcd-endpoints", c.URL,
	}, c.ClientFlags(), flags)...)
}

// startWarrend returns once it is ready.
func startWarrend(r *rig.Rig, host rig.Host, args ...string) (*rig.Server, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	ip := cmp.Or(host.IP, "127.0.0.1")
	s := &rig.Server{Admin: fmt.Sprintf("%s:%d", ip, port)}
	s.Process, err = r.Start(rig.Command{Host: host, Program: "warrend", Args: append(args, "--admin-bind", ip, "--admin-port", fmt.Sprint(port))})
	if err != nil {
		return nil, err
	}
	return s, rig.Poll(rig.Timeout, func() error {
		_, err := s.AdminGet("/readyz")
		return errors.Join(s.Alive(), err)
	})
}
