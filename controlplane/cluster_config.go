package controlplane

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/runtime/kube"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// ClusterConfig is what a replica needs on Kubernetes. It must be the same on all.
type ClusterConfig struct {
	kubestore.Installation
	AgentImage string
	// AgentServer is where pods' agents connect. The default is the Service that
	// has the installation's name.
	AgentServer string
	// PodDefaultsFile and PublicServiceFile are optional, and hold YAML.
	PodDefaultsFile, PublicServiceFile string
	// The operator's Config describes these.
	IsolatePods, CheckIsolation  bool
	AllowEgress, ReservedSecrets []string
	// ScaleServices has the leader put annotated Services to sleep, unless KeepServicesAwake.
	ScaleServices, KeepServicesAwake bool
}

// check validates c, in terms of the flags that set it, and reads its files.
func (c ClusterConfig) check() (config kube.Config, err error) {
	config = kube.Config{
		REST: c.REST, Installation: c.Installation, AgentImage: c.AgentImage, IsolatePods: c.IsolatePods, CheckIsolation: c.CheckIsolation, ReservedSecrets: c.ReservedSecrets,
		ServerURL: cmp.Or(c.AgentServer, fmt.Sprintf("wss://%s.%s.svc/ws", c.Name, c.Namespace)),
	}
	if c.KeepServicesAwake && !c.ScaleServices {
		return config, errors.New("--keep-awake needs --scale-services")
	}
	if c.AgentImage == "" {
		return config, errors.New("--agent-image is missing: pods need an image with /warren-agent")
	}
	server, err := url.Parse(config.ServerURL)
	if err != nil || !slices.Contains([]string{"ws", "wss", "http", "https"}, server.Scheme) || !isHost(normalizeHost(server.Hostname())) {
		return config, fmt.Errorf("--agent-server %q must be a URL such as wss://warren.example.com/ws", c.AgentServer)
	}
	if config.AllowEgress, err = (crds.Service{AllowFrom: c.AllowEgress}).AllowedPrefixes(); err != nil {
		return config, fmt.Errorf("--allow-egress %q: each entry %w", strings.Join(c.AllowEgress, ","), err)
	}
	config.Resolvers = resolvers()
	if config.PodDefaults, err = readPodDefaults(c.PodDefaultsFile); err != nil {
		return config, fmt.Errorf("--pod-defaults: %w", err)
	}
	if config.PublicService, err = readService(c.PublicServiceFile); err != nil {
		return config, fmt.Errorf("--public-service: %w", err)
	}
	return config, nil
}

// resolvers returns this pod's name servers, which are those that Kubernetes gives all pods.
func resolvers() (servers []netip.Addr) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return nil // Workspaces still reach the cluster's DNS pods.
	}
	for _, text := range config.Servers {
		if server, err := netip.ParseAddr(text); err == nil && !server.IsLoopback() {
			servers = append(servers, server.WithZone(""))
		}
	}
	return servers
}

func readPodDefaults(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = yaml.YAMLToJSONStrict(data); err != nil || string(data) == "null" {
		return nil, err
	}
	return data, kube.CheckPodDefaults(data)
}

func readService(path string) (*corev1.Service, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	service := new(corev1.Service)
	if err := yaml.UnmarshalStrict(data, service); err != nil {
		return nil, fmt.Errorf("%s is not a Service: %w", path, err)
	}
	if len(service.Spec.Selector) == 0 {
		return nil, fmt.Errorf("%s needs a spec.selector that matches the gateways' pods", path)
	}
	return service, nil
}
