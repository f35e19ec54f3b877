package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// Flags are the Runtime's settings as the command line gives them. Config describes them.
type Flags struct {
	AgentImage string
	// AgentServer is by default the Service that has the installation's name.
	AgentServer string
	// PodDefaultsFile and PublicServiceFile are optional, and hold YAML.
	PodDefaultsFile, PublicServiceFile string
	IsolatePods, CheckIsolation        bool
	AllowEgress, ReservedSecrets       []string
}

// Load validates the flags and reads their files. The result lacks only AdmitToken.
func (f Flags) Load(in kubestore.Installation) (config Config, err error) {
	config = Config{
		Installation: in, AgentImage: f.AgentImage, ServerURL: cmp.Or(f.AgentServer, fmt.Sprintf("wss://%s.%s.svc/ws", in.Name, in.Namespace)),
		IsolatePods: f.IsolatePods, Resolvers: resolvers(), CheckIsolation: f.CheckIsolation, ReservedSecrets: f.ReservedSecrets,
	}
	if f.AgentImage == "" {
		return config, errors.New("--agent-image is missing: pods need an image with /warren-agent")
	}
	if !isServerURL(config.ServerURL) {
		return config, fmt.Errorf("--agent-server %q must be a URL such as wss://warren.example.com/ws", f.AgentServer)
	}
	if config.AllowEgress, err = (crds.Service{AllowFrom: f.AllowEgress}).AllowedPrefixes(); err != nil {
		return config, fmt.Errorf("--allow-egress %q: each entry %w", strings.Join(f.AllowEgress, ","), err)
	}
	if config.PodDefaults, err = readPodDefaults(f.PodDefaultsFile); err != nil {
		return config, fmt.Errorf("--pod-defaults: %w", err)
	}
	if config.PublicService, err = readService(f.PublicServiceFile); err != nil {
		return config, fmt.Errorf("--public-service: %w", err)
	}
	return config, nil
}

func isServerURL(text string) bool {
	server, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"ws", "wss", "http", "https"}, server.Scheme) {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(server.Hostname()), ".")
	return net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(host)) == 0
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
	return data, checkPodDefaults(data)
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
