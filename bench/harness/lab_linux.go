package harness

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// Isolated has a suite measured by this program run again, in an empty network namespace.
func Isolated(run func(*Bench)) func(*Bench) {
	return func(b *Bench) {
		if os.Getenv(onlySuite) != "" {
			run(b)
		} else if err := netlab.Check(); err != nil {
			b.Paragraph("Skipped: %v.", err)
		} else {
			b.Check("the suite stopped", netlab.RunIsolated(nil, "WARREN_BIN="+b.Bin, onlySuite+"="+b.suite))
		}
	}
}

// NewLab returns a lab with so many hosts. It outlasts the programs that the trial starts later.
func (t *Trial) NewLab(hosts int) (*netlab.Lab, []*netlab.Host) {
	lab := must.Get(netlab.New())(t)
	t.CleanupErr(lab.Close)
	var all []*netlab.Host
	for range hosts {
		all = append(all, must.Get(lab.AddHost())(t))
	}
	return lab, all
}

// LoadDatapath returns nil, and says so in the report, if the kernel or this process cannot have one.
func (b *Bench) LoadDatapath() *bpf.Datapath {
	datapath, err := bpf.Load(nil)
	if _, rejected := errors.AsType[*ebpf.VerifierError](err); rejected {
		b.Check("the kernel rejected a program", err)
	} else if err != nil {
		b.Paragraph("Skipped: %v.", err)
	}
	return datapath
}

// StartNodeEtcd runs the `warrend etcd`, of one member, through which node daemons coordinate.
func (t *Trial) StartNodeEtcd(host rig.Host) (*rig.EtcdMember, *clientv3.Client) {
	etcd := must.Get(t.StartEtcdMember(rig.Options{Host: host}, identity.NewEtcdCertificate))(t)
	client := must.Get(etcd.Client())(t)
	t.Cleanup(func() { client.Close() })
	return etcd, client
}

// StartNode runs `warrend node`, which hooks every interface of its network
// namespace, and unless it is told otherwise every socket of the machine.
func (t *Trial) StartNode(etcd *rig.EtcdMember, host rig.Host, name string, flags ...string) *rig.Server {
	if !netlab.Isolated() {
		t.Fatal("a node daemon must not be run on this machine's own network")
	}
	args := append([]string{"node", "--name", name, "--cgroup=none", "--etcd-coordination", "--etcd-endpoints", etcd.URL}, etcd.ClientFlags()...)
	server := must.Get(t.NewServer(host, args, flags))(t)
	must.Do(t, server.Start())
	return server
}
