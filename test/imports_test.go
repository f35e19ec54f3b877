package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Gateways and agents face the network and users' machines. What they cannot
// import, they cannot need credentials for.
func TestImportRules(t *testing.T) {
	t.Parallel()
	state := []string{rig.Module + "/controlplane", "k8s.io/", "sigs.k8s.io/", "go.etcd.io/"}
	envoy := []string{rig.Module + "/xds", "github.com/envoyproxy/", "github.com/cncf/xds"}
	xdsServer := []string{rig.Module + "/xds/server", rig.Module + "/xds/translate"}
	acme := []string{"github.com/caddyserver/", "github.com/mholt/acmez"}
	dashboards := []string{"github.com/grafana/"}
	// The agent writes its few metrics itself, to stay small.
	metrics := []string{"github.com/prometheus/client_", "github.com/prometheus/common"}
	// Only the program inside a workspace reads a repository.
	repositories := []string{rig.Module + "/agent/workspace", "github.com/go-git/", "github.com/compose-spec/"}
	for pattern, banned := range map[string][]string{
		"agent/...":            slices.Concat(state, envoy, acme),
		"cmd/warren-agent":     slices.Concat(state, envoy, acme, metrics, dashboards, repositories),
		"cmd/warren-workspace": slices.Concat(state, envoy, acme, metrics, dashboards),
		"dataplane/...":        slices.Concat(state, xdsServer, acme),
		"cmd/warren":           slices.Concat(envoy, acme, dashboards, repositories),
		"cmd/warrend":          slices.Concat(dashboards, repositories),
	} {
		out, err := exec.Command("go", "list", "-deps", rig.Module+"/"+pattern).Output()
		must.Do(t, err)
		deps := strings.Fields(string(out))
		if own := rig.Module + "/" + strings.TrimSuffix(pattern, "/..."); !slices.Contains(deps, own) {
			t.Errorf("there is no package %s", own)
		}
		for _, dep := range deps {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dep, prefix) }) {
				t.Errorf("%s depends on %s", pattern, dep)
			}
		}
	}
}
