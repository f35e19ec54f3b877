//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const partitionRow = "gateway-partition"

// The suite adds itself, because it exists only on Linux.
func init() {
	suites = append(suites, suite{
		name:       "network",
		rows:       append(names(linkRows, func(r linkRow) string { return r.name }), partitionRow),
		contenders: []string{noTunnel, warrenWSS, warrenQUIC},
		run:        isolate(func(b *bench) error { return errors.Join(b.measureLink(), b.measurePartition()) }),
	})
}

// withLab is withRig with a lab, which outlasts the programs in it.
func (b *bench) withLab(do func(*netlab.Lab, *rig.Rig) error) error {
	lab, err := netlab.New()
	if err != nil {
		return err
	}
	return errors.Join(b.withRig(func(r *rig.Rig) error { return do(lab, r) }), lab.Close())
}

func addHosts(lab *netlab.Lab, n int) (hosts []*netlab.Host, err error) {
	hosts = make([]*netlab.Host, n)
	for i := 0; i < n && err == nil; i++ {
		hosts[i], err = lab.AddHost()
	}
	return hosts, err
}

// installInLab runs a gateway on each host, and a control plane on a new one. The
// certificate names public, so agents and the API's clients must go there.
func installInLab(lab *netlab.Lab, r *rig.Rig, public *netlab.Host, hosts ...*netlab.Host) (*installation, error) {
	etcd, err := r.StartEtcd(rig.EtcdOptions{IP: lab.IP()})
	if err != nil {
		return nil, err
	}
	cluster, err := r.NewCluster(etcd.URL, rig.Options{Flags: []string{"--default-tcp-access", "public"}})
	if err != nil {
		return nil, err
	}
	control, err := lab.AddHost()
	if err != nil {
		return nil, err
	}
	flags := []string{"--public-url", fmt.Sprintf("https://%s:%d", public.IP, cluster.HTTPSPort)}
	if _, err := cluster.AddControlPlane(rig.Options{Host: control.Host, Flags: flags}); err != nil {
		return nil, err
	}
	in := &installation{Cluster: cluster}
	for _, host := range hosts {
		g, err := cluster.AddGateway(rig.Options{Host: host.Host})
		if err != nil {
			return nil, err
		}
		in.gateways = append(in.gateways, g)
	}
	return in, nil
}
