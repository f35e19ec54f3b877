package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/logging"
)

const keepAwakeUsage = "wake every sleeping Service, and put no more to sleep"

func registerInstallation(flags *pflag.FlagSet, in *kubestore.Installation) {
	flags.StringVar(&in.Namespace, "namespace", "", "use this `namespace` for the installation's own objects (default: the pod's, or the kubeconfig's)")
	flags.StringVar(&in.Name, "installation", "warren", "use this `name` for the installation; its objects' names start with it")
	flags.StringSliceVar(&in.Watched, "watch-namespaces", nil, "serve only the RDEAgents of these `namespaces` (default: all)")
}

// clusterFlags are the control plane's flags for Kubernetes.
type clusterFlags struct {
	enabled, etcdCertificates bool
	config                    controlplane.ClusterConfig
	// dependent has the flags that mean nothing without --kubernetes.
	dependent pflag.FlagSet
}

func (c *clusterFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&c.enabled, "kubernetes", false, "keep RDEAgents and keys in Kubernetes, and run their pods")
	d := &c.dependent
	registerInstallation(d, &c.config.Installation)
	d.StringVar(&c.config.AgentImage, "agent-image", "", "run each pod's sidecar from this `image`, which must contain /warren-agent")
	d.StringVar(&c.config.AgentServer, "agent-server", "", "connect the sidecars to this `URL` (default: wss://INSTALLATION.NAMESPACE.svc/ws)")
	d.StringVar(&c.config.PodDefaultsFile, "pod-defaults", "", "read a partial pod template from this YAML `file`; each RDEAgent's own settings override it")
	d.BoolVar(&c.config.IsolatePods, "isolate-pods", true, "give each pod a NetworkPolicy that blocks all inbound traffic, and outbound traffic to private networks")
	d.StringSliceVar(&c.config.AllowEgress, "allow-egress", nil, "also let isolated pods reach these `CIDRs`")
	d.BoolVar(&c.config.CheckIsolation, "check-isolation", false, "report that NetworkPolicies are not enforced if this replica can reach a gateway's mesh port; a policy must close that port")
	d.StringSliceVar(&c.config.ReservedSecrets, "reserved-secrets", nil, "also forbid RDEAgents to use these `Secrets` of the installation's namespace")
	d.StringVar(&c.config.PublicServiceFile, "public-service", "", "maintain the gateways' Service from this YAML `file`, and add every assigned TCP port to it")
	d.BoolVar(&c.config.ScaleServices, "scale-services", false, "also put annotated Services to sleep; every node must run \"warrend node\"")
	d.BoolVar(&c.config.KeepServicesAwake, "keep-awake", false, keepAwakeUsage)
	d.BoolVar(&c.etcdCertificates, "etcd-certificates", false, "connect to etcd with the certificate in the Secret INSTALLATION-etcd; create it and INSTALLATION-etcd-node if they are missing")
	flags.AddFlagSet(d)
}

// cluster returns nil without --kubernetes.
func (c *clusterFlags) cluster(logger *slog.Logger) (_ *controlplane.Cluster, err error) {
	if !c.enabled {
		c.dependent.VisitAll(func(f *pflag.Flag) {
			// WARREN_NAMESPACE may well be set for the warren command.
			if f.Changed && f.Name != "namespace" {
				err = fmt.Errorf("--%s needs --kubernetes", f.Name)
			}
		})
		return nil, err
	}
	if err := c.config.FindCluster(logger); err != nil {
		return nil, err
	}
	return controlplane.NewCluster(c.config, logger)
}

func cleanupCommand() *cobra.Command {
	var in kubestore.Installation
	var logs logging.Flags
	var wake, purge bool
	cmd := &cobra.Command{
		Use:   "cleanup --namespace NAMESPACE --installation NAME",
		Short: "Delete what an installation has made in Kubernetes, except volumes and keys",
		Long: `Delete what an installation has made in Kubernetes: its workloads' pods and its
public Service. RDEAgents, volumes, the CA and all tokens stay, so that installing
again brings everything back. Stop its control planes first. "helm uninstall" runs this.

With --purge it also deletes the CA and all tokens, for good.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger, err := logs.Logger()
			if err != nil {
				return err
			}
			if in.Namespace == "" || !cmd.Flags().Changed("installation") {
				return errors.New("name the installation to delete, with both --namespace and --installation")
			}
			if err := cmp.Or(in.FindCluster(logger), in.Check()); err != nil {
				return err
			}
			err = kube.Cleanup(cmd.Context(), in.REST, in, purge, logger) // After this, no scaler is left to undo the rest.
			if wake {
				err = errors.Join(err, services.WakeAll(cmd.Context(), in.REST, in.Watched, logger))
			}
			return err
		},
	}
	logs.Register(cmd.Flags())
	registerInstallation(cmd.Flags(), &in)
	cmd.Flags().BoolVar(&purge, "purge", false, "also delete its Secrets, with the CA and all tokens")
	cmd.Flags().BoolVar(&wake, "wake-services", false, "also wake every Service that was put to sleep")
	return cmd
}

func wakeServicesCommand() *cobra.Command {
	var in kubestore.Installation
	var logs logging.Flags
	cmd := &cobra.Command{
		Use:   "wake-services",
		Short: "Give every annotated Service that was put to sleep its replicas back",
		Long: `Give every annotated Service that was put to sleep its replicas back.

This needs only a kubeconfig, so it works after Warren is gone. While a scaler
still runs, the Services sleep again once they are idle.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger, err := logs.Logger()
			if err != nil {
				return err
			}
			if err := in.FindCluster(logger); err != nil {
				return err
			}
			return services.WakeAll(cmd.Context(), in.REST, in.Watched, logger)
		},
	}
	logs.Register(cmd.Flags())
	cmd.Flags().StringSliceVar(&in.Watched, "watch-namespaces", nil, "wake Services only in these `namespaces` (default: all)")
	return cmd
}
