//go:build e2e && linux

package monitoring

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	deploy = "../../deploy/"
	// job is the site's, as the chart would name it.
	job = "warren/default/warren"
)

type prometheus struct {
	*testing.T
	v1.API
	began time.Time
}

// startPrometheus runs the configuration for one machine, faster, and with a second job.
func startPrometheus(t *testing.T, r *rig.Rig, machine string, targets map[string][]string) *prometheus {
	config := strings.NewReplacer("15s", "1s", "127.0.0.1:9901", machine).Replace(string(must.Get(os.ReadFile(deploy + "prometheus/prometheus.yaml"))(t)))
	config += "  - job_name: " + job + "\n    static_configs:\n"
	for component, addresses := range targets {
		config += fmt.Sprintf("      - {targets: [%s], labels: {component: %s}}\n", strings.Join(addresses, ", "), component)
	}
	file := must.Get(r.WriteFile("prometheus.yaml", []byte(config)))(t)
	dir, address := filepath.Dir(file), rig.Loopback(must.Get(r.Ports(1))(t))
	must.Do(t, os.Symlink(must.Get(filepath.Abs(deploy+"prometheus/alerts.yaml"))(t), filepath.Join(dir, "alerts.yaml")))
	must.Get(r.Start(rig.Command{Program: rigtest.Need(t, "prometheus"), Args: []string{"--config.file", file, "--storage.tsdb.path", dir, "--web.listen-address", address}}))(t)
	return &prometheus{t, v1.NewAPI(must.Get(promapi.NewClient(promapi.Config{Address: "http://" + address}))(t)), time.Now()}
}

// queryNow returns the result of an instant query.
func (p *prometheus) queryNow(expr string) (model.Matrix, error) {
	value, _, _, err := p.Query(p.Context(), expr, time.Time{})
	vector, _ := value.(model.Vector)
	var lines model.Matrix
	for _, sample := range vector {
		lines = append(lines, &model.SampleStream{Metric: sample.Metric, Values: []model.SamplePair{{Value: sample.Value}}})
	}
	return lines, err
}

// queryRange returns a query's values since Prometheus started.
func (p *prometheus) queryRange(expr string) (model.Matrix, error) {
	value, _, _, err := p.QueryRange(p.Context(), expr, v1.Range{Start: p.began, End: time.Now(), Step: time.Second / 4})
	lines, _ := value.(model.Matrix)
	return lines, err
}

// await returns once a query finds something. JOB stands for the matcher of the site's job.
func (p *prometheus) await(expr string) {
	p.Helper()
	expr = strings.ReplaceAll(expr, "JOB", fmt.Sprintf("job=%q", job))
	rigtest.Eventually(p.T, func() error {
		lines, err := p.queryNow(expr)
		if err == nil && len(lines) == 0 {
			return fmt.Errorf("%s finds nothing", expr)
		}
		return err
	})
}

// awaitShown returns once a condition has held for long enough that a graph cannot miss it.
func (p *prometheus) awaitShown(condition string) {
	p.Helper()
	p.await("count_over_time((" + condition + ")[1m:250ms]) > 2")
}

// awaitAlerts returns once each of the alerts is pending.
func (p *prometheus) awaitAlerts(names ...string) {
	p.Helper()
	for _, name := range names {
		p.await(fmt.Sprintf("ALERTS{JOB, alertname=%q}", name))
	}
}

func anyValue(lines model.Matrix, fits func(model.SampleValue) bool) bool {
	return slices.ContainsFunc(lines, func(line *model.SampleStream) bool {
		return slices.ContainsFunc(line.Values, func(pair model.SamplePair) bool { return fits(pair.Value) })
	})
}
