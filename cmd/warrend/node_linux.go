package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/bpf/node"
	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store/datadir"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

// unprefixedVariables are read for the flags that neither the command line nor WARREN_<FLAG> has set.
var unprefixedVariables = map[string]string{
	"name": "HOSTNAME", "etcd-endpoints": "ETCD_ENDPOINTS", "sync-interval": "SYNC_INTERVAL", "etcd-coordination": "USE_ETCD_COORDINATION",
}

type nodeDaemon struct {
	process
	config             node.Config
	scaler             services.Config
	scale, coordinated bool
	etcd               etcdFlags
	etcdService        string
	installation       kubestore.Installation
}

func nodeCommand() *cobra.Command {
	n := nodeDaemon{config: node.Config{SyncInterval: time.Second}}
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Watch one Kubernetes node's traffic with eBPF, so that Services can sleep",
		Long: `Watch one Kubernetes node's traffic with eBPF, so that Services can sleep.

Run it on every node, on the host's network. It reports through etcd to the leader
among the control planes or, with --scaler, among the daemons. Without
coordination, it does everything itself on an embedded etcd, and puts nothing to
sleep in a cluster of several nodes.

It also reads HOSTNAME for --name, ETCD_ENDPOINTS, SYNC_INTERVAL, and
USE_ETCD_COORDINATION for --etcd-coordination. Only a scaler reads KUBECONFIG.`,
		Args: cobra.NoArgs,
		RunE: n.runE(n.run),
	}
	flags := cmd.Flags()
	n.register(flags)
	n.etcd.register(flags)
	flags.StringVar(&n.config.Name, "name", "", "report as the Kubernetes node with this `name` (default: the host name)")
	flags.Var((*intervalFlag)(&n.config.SyncInterval), "sync-interval", "read activity from the kernel this often; a bare number means seconds")
	flags.DurationVar(&n.config.MaxResponseWait, "max-response-wait", node.DefaultMaxResponseWait, "count a silent connection as use for this long if its last data went to the Service")
	flags.StringSliceVar(&n.config.NICs, "nics", nil, "watch these `interfaces` for traffic from outside the node (default: the physical ones, and a veth with a default route)")
	flags.Var(&hookFlag{&n.config.NICHook, []bpf.Hook{bpf.XDP, bpf.GenericXDP, bpf.TCX}}, "nic-hook", "attach to --nics with this hook: auto, xdp, xdp-generic or tcx")
	flags.Var(&hookFlag{&n.config.PodHook, []bpf.Hook{bpf.TCX, bpf.GenericXDP}}, "pod-hook", "attach to pods' veths with this hook: auto, tcx or xdp-generic")
	flags.StringVar(&n.config.Cgroup, "cgroup", "/sys/fs/cgroup", "find the node's cgroups in this `directory`; none turns the socket hooks off")
	flags.StringSliceVar(&n.config.Probers, "probers", []string{"kubelet", "kubelite", "k3s-agent", "k3s-server"}, "treat connections from these `programs` as probes, which do not count as use")
	flags.BoolVar(&n.config.TranslatesAtConnect, "translates-at-connect", false, "set this if the network plugin translates ClusterIPs in sockets; every connection then wakes a Service, even from an ignored source")
	flags.BoolVar(&n.coordinated, "etcd-coordination", true, "share an etcd with the other nodes; use false only in a cluster of one node")
	flags.StringVar(&n.etcdService, "etcd-certificates-for", "", "connect to etcd with the certificate in the Secret scale-to-zero-etcd; if that is missing, create it for this `Service`")
	flags.BoolVar(&n.scale, "scaler", false, "take part in the leader election and scale workloads; use this if there is no control plane")
	flags.DurationVar(&n.scaler.WakeTimeout, "wake-timeout", controlplane.DefaultWakeTimeout, "hold clients for this long while a pod becomes ready; this is for the scaler")
	flags.BoolVar(&n.scaler.DryRun, "sleep-dry-run", false, "report the Services that are idle enough to sleep, but keep them awake")
	flags.BoolVar(&n.scaler.KeepAwake, "keep-awake", false, keepAwakeUsage)
	return cmd
}

func readUnprefixedVariables(flags *pflag.FlagSet) error {
	var errs []error
	for flag, name := range unprefixedVariables {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && !flags.Changed(flag) {
			if err := flags.Set(flag, value); err != nil {
				errs = append(errs, fmt.Errorf("environment variable %s: %w", name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (n *nodeDaemon) check(flags *pflag.FlagSet) error {
	if err := readUnprefixedVariables(flags); err != nil {
		return err
	}
	// The kubelet names its Node in lower case.
	n.config.Name = strings.ToLower(cmp.Or(n.config.Name, hostName()))
	n.config.Logger, n.config.Registerer = n.log, n.metrics
	if n.config.Cgroup == "none" {
		n.config.Cgroup = ""
	}
	for i, endpoint := range n.etcd.Endpoints {
		n.etcd.Endpoints[i] = strings.TrimSpace(endpoint)
	}
	n.scale = n.scale || !n.coordinated
	for _, flag := range []string{"wake-timeout", "sleep-dry-run", "keep-awake"} {
		if flags.Changed(flag) && !n.scale {
			return fmt.Errorf("--%s is for the scaler: add --scaler, or give it to the control planes", flag)
		}
	}
	switch {
	case n.scaler.WakeTimeout < time.Second:
		return errors.New("--wake-timeout must be at least a second")
	case !n.coordinated:
		return nil
	case len(n.etcd.Endpoints) == 0:
		return errors.New("--etcd-endpoints (or ETCD_ENDPOINTS) is missing; for a cluster of one node, set USE_ETCD_COORDINATION=false")
	}
	return n.etcd.check(n.etcdService != "")
}

func (n *nodeDaemon) run(ctx context.Context, flags *pflag.FlagSet) error {
	if err := n.check(flags); err != nil {
		return err
	}
	if n.scale || n.etcdService != "" {
		n.installation.Name = "scale-to-zero"
		if err := n.installation.FindCluster(n.log); err != nil {
			return err
		}
	}
	daemon, err := node.New(n.config)
	if err != nil {
		return err
	}
	defer daemon.Close()

	return n.withAdmin(daemon.Ready, func() error {
		etcd, closeEtcd, err := n.connect(ctx)
		if err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(n.serve(ctx, daemon, etcd), closeEtcd())
	})
}

func (n *nodeDaemon) serve(ctx context.Context, daemon *node.Daemon, etcd *clientv3.Client) error {
	ctx, stop := context.WithCancel(ctx)
	var scaling sync.WaitGroup
	defer scaling.Wait()
	defer stop()
	if n.scale {
		config := n.scaler
		config.REST, config.Etcd, config.Name, config.Alone = n.installation.REST, etcd, n.config.Name, !n.coordinated
		config.Logger, config.Registerer = n.log, n.metrics
		scaler, err := services.New(config)
		if err != nil {
			return err
		}
		scaling.Go(func() { scaler.Run(ctx) })
	}
	return daemon.Run(ctx, etcd)
}

func (n *nodeDaemon) connect(ctx context.Context) (_ *clientv3.Client, closeEtcd func() error, err error) {
	if !n.coordinated {
		dir, err := datadir.OpenTemporary(ctx, "warren-node-", n.log)
		if err != nil {
			return nil, nil, err
		}
		return dir.Client, dir.Close, nil
	}
	if n.etcdService != "" {
		secrets, err := controlplane.NewSecrets(n.installation, n.log)
		if err != nil {
			return nil, nil, err
		}
		if n.etcd.TLS, err = secrets.StandaloneEtcdTLS(ctx, n.etcdService); err != nil {
			return nil, nil, err
		}
	}
	client, err := etcdstore.AwaitConnect(ctx, n.etcd.Config, n.log)
	return client, client.Close, err
}

// An intervalFlag is a duration, or a number of seconds.
type intervalFlag time.Duration

func (*intervalFlag) Type() string     { return "duration" }
func (f *intervalFlag) String() string { return time.Duration(*f).String() }

func (f *intervalFlag) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 10*time.Millisecond || d > time.Minute {
		return errors.New("want a duration from 10ms to 1m, such as 500ms")
	}
	*f = intervalFlag(d)
	return nil
}

// A hookFlag is one of some hooks, or empty for auto.
type hookFlag struct {
	hook    *bpf.Hook
	allowed []bpf.Hook
}

func (*hookFlag) Type() string     { return "hook" }
func (f *hookFlag) String() string { return cmp.Or(string(*f.hook), "auto") }

func (f *hookFlag) Set(text string) error {
	switch hook := bpf.Hook(text); {
	case text == "auto":
		*f.hook = ""
	case slices.Contains(f.allowed, hook):
		*f.hook = hook
	default:
		return fmt.Errorf("want auto or one of %v", f.allowed)
	}
	return nil
}
