package main

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/runtime/docker"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/crds"
)

// containerFlags say how "warrend up" runs workloads.
type containerFlags struct {
	runtime, agentImage, subnet string
	allowEgress                 []string
}

func (c *containerFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&c.runtime, "runtime", "auto", "run workloads with docker (which includes Podman), with none, or with auto: docker if an engine answers")
	flags.StringVar(&c.agentImage, "agent-image", "", "run each workload's agent from this `image` (default: one made of the programs beside warrend)")
	flags.StringVar(&c.subnet, "container-subnet", network.DefaultPool.String(), "give each workload a network in this IPv4 `CIDR`")
	flags.StringSliceVar(&c.allowEgress, "allow-egress", nil, "also let workloads reach these `CIDRs`")
}

// build returns nil if no workload is to be run.
func (c *containerFlags) build() (_ *docker.Config, err error) {
	if c.runtime != "auto" && c.runtime != docker.Name && c.runtime != "none" {
		return nil, fmt.Errorf("--runtime %q must be auto, docker or none", c.runtime)
	}
	config := &docker.Config{Optional: c.runtime == "auto", AgentImage: c.agentImage}
	if config.Subnet, err = netip.ParsePrefix(c.subnet); err != nil || !config.Subnet.Addr().Is4() || config.Subnet.Bits() < 8 || config.Subnet.Bits() > 29 {
		return nil, fmt.Errorf("--container-subnet %q must be an IPv4 CIDR between /8 and /29, such as %v", c.subnet, network.DefaultPool)
	}
	config.Subnet = config.Subnet.Masked()
	if config.AllowEgress, err = (crds.Service{AllowFrom: c.allowEgress}).AllowedPrefixes(); err != nil {
		return nil, fmt.Errorf("--allow-egress %q: each entry %w", strings.Join(c.allowEgress, ","), err)
	}
	if c.runtime == "none" {
		return nil, nil
	}
	return config, nil
}
