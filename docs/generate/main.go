//go:build linux

// Command generate writes the reference pages from the programs in bin/. Run it
// from the repository's root, with make generate.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/bpf/node"
	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/servicescaler"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/dataplane"
)

const notice = "<!-- Written by make generate. -->\n\n"

func main() {
	if err := errors.Join(write("docs/flags.md", flags), write("docs/metrics.md", metrics)); err != nil {
		log.Fatal(err)
	}
}

func write(path string, page func(*bytes.Buffer) error) error {
	out := bytes.NewBufferString(notice)
	if err := page(out); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, out.Bytes(), 0o600)
}

func flags(out *bytes.Buffer) error {
	out.WriteString("# Commands and flags\n\nEvery flag also reads `WARREN_<FLAG>` from the environment; the command line wins.\n")
	return errors.Join(help(out, "warrend"), help(out, "warren-agent"), help(out, "warren"))
}

// help adds a command's help, and that of its subcommands.
func help(out *bytes.Buffer, command ...string) error {
	text, err := exec.Command("bin/"+command[0], append(slices.Clone(command[1:]), "--help")...).Output()
	if err != nil {
		return err
	}
	own, _, _ := strings.Cut(string(text), "\nGlobal Flags:")
	fmt.Fprintf(out, "\n## %s\n\n```\n%s\n```\n", strings.Join(command, " "), strings.TrimSpace(own))

	_, list, _ := strings.Cut(own, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			if err := help(out, append(slices.Clone(command), name)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// catalogue is a Registerer that lists what is registered, samples or not.
type catalogue struct {
	prometheus.Registerer
	rows []string
}

var description = regexp.MustCompile(`fqName: "(.*)", help: "(.*?)", .*variableLabels: \{(.*)\}\}`)

func (c *catalogue) Register(collector prometheus.Collector) error {
	descs := make(chan *prometheus.Desc, 1)
	collector.Describe(descs)
	m := description.FindStringSubmatch((<-descs).String())
	c.rows = append(c.rows, fmt.Sprintf("| `%s` | %s | %s |\n", m[1], m[3], m[2]))
	return nil
}

func (c *catalogue) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		_ = c.Register(collector) // It cannot fail.
	}
}

func metrics(out *bytes.Buffer) error {
	c, token, nowhere := new(catalogue), strings.Repeat("x", 32), new(net.TCPListener)
	_, controlErr := controlplane.New(controlplane.Config{
		Etcd: new(clientv3.Client), Listener: nowhere, Name: "docs", JoinToken: token, Domain: "localhost", HTTPPort: 80,
		TCPPorts: "2000", DefaultTCPAccess: crds.AccessPublic, GatewayCertLifetime: time.Hour, Logger: slog.Default(), Registerer: c,
	})
	_, gatewayErr := dataplane.New(dataplane.Config{
		ControlPlanes: []string{"localhost:1"}, JoinToken: token, Bind: netip.IPv6Loopback(),
		Mesh: nowhere, MeshAddress: netip.MustParseAddrPort("[::1]:1"), Metrics: c,
	})
	_, scalerErr := servicescaler.New(servicescaler.Config{REST: new(rest.Config), Registerer: c})
	node.DescribeMetrics(c)
	slices.Sort(c.rows)
	out.WriteString("# Metrics\n\nThe admin port serves these at `/metrics`, beside the usual `go_*` and `process_*`. No label names a workload.\n\n")
	out.WriteString("| Metric | Labels | Meaning |\n|---|---|---|\n" + strings.Join(c.rows, ""))
	return errors.Join(controlErr, gatewayErr, scalerErr)
}
