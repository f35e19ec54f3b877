//go:build e2e && linux

package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestPrometheusAnswersDashboardsAndAlerts(t *testing.T) {
	s := newSite(t)
	machine := must.Get(s.rig.Up(rig.Options{}))(t)
	studioPort, napPort := s.port(), s.port()
	targets, servers := map[string][]string{"agent": {rig.Loopback(studioPort), rig.Loopback(napPort)}}, 0
	for component, all := range s.servers {
		for _, server := range all {
			targets[component] = append(targets[component], server.Admin)
			servers++
		}
	}
	p := startPrometheus(t, s.rig, machine.Admin, targets)
	clusterIP := s.addService()
	var unchanged []func()
	for _, all := range s.servers {
		for _, server := range all {
			unchanged = append(unchanged, snapshotSeries(t, server))
		}
	}

	// A rate needs a sample from before the event.
	p.await(fmt.Sprintf(`count(warren_build_info{JOB}) == %d and on () up{job="warren", component="server"} == 1`, servers))
	s.serveStudio(p, studioPort)
	s.useProvider(p)
	s.signIn()
	s.sleepAndWake(p, napPort)
	s.wakeService(p, clusterIP)
	for _, compare := range unchanged {
		compare()
	}
	p.checkAlerts()

	leader := s.leader()
	must.Do(t, leader.Signal(syscall.SIGTERM))
	p.await(fmt.Sprintf(`ALERTS{JOB, alertname="WarrenProcessDown", component="controlplane", instance=%q}`, leader.Admin))
	p.checkDashboards()

	// promtool's tests make up the metrics of a fault. These are real ones.
	s.addNode("without-daemon")
	s.servers["core"][0].Kill()
	p.awaitAlerts("WarrenServicesCannotSleep", "WarrenProviderDown")
	s.servers["etcd"][0].Kill()
	p.awaitAlerts("WarrenEtcdUnreachable", "WarrenNoLeader", "WarrenNoServiceScaler", "WarrenGatewayWithoutControlPlane", "WarrenNodeWithoutEtcd")
}

var selector = regexp.MustCompile(`\b(?:warren_\w+|process_\w+|up\b)(?:\{[^}]*\})?`)

// checkAlerts checks that each rule finds all of its metrics, and that no rule without a time range
// is firing.
func (p *prometheus) checkAlerts() {
	rigtest.Eventually(p.T, func() error {
		result, err := p.Rules(p.Context(), nil)
		if err != nil || len(result.Groups) == 0 {
			return errors.Join(err, errors.New("there are no rules"))
		}
		var errs []error
		for _, group := range result.Groups {
			for _, rule := range group.Rules {
				errs = append(errs, p.checkAlert(rule.(v1.AlertingRule)))
			}
		}
		return errors.Join(errs...)
	})
}

func (p *prometheus) checkAlert(rule v1.AlertingRule) error {
	selectors := selector.FindAllString(rule.Query, -1)
	if rule.Health != v1.RuleHealthGood || len(selectors) == 0 || len(rule.Alerts) > 0 && !strings.Contains(rule.Query, "[") {
		return fmt.Errorf("%s is %s and %s, with the metrics %q: %s", rule.Name, rule.Health, rule.State, selectors, rule.LastError)
	}
	for _, metric := range selectors {
		if lines, err := p.queryNow(metric); err != nil || len(lines) == 0 {
			return errors.Join(fmt.Errorf("%s finds no %s", rule.Name, metric), err)
		}
	}
	return nil
}

// mayStayZero lists the queries, by panel and legend, that may stay at zero because nothing is
// broken yet and there is no ACME CA.
var mayStayZero = []string{
	"Failed", "Out of sync", "Gateways with no control plane", "Services kept awake", "Server errors", "Providers failing",
	"Looking for an agent/had to wait", "Looking for an agent/missed at another gateway", "Responses/rejected", "Behind/proxies",
	"Behind/RDEAgents' statuses", "Users who were not served/{{reason}}", "The scaler's failures/wake timed out",
	"The scaler's failures/could not scale", "Elections and failures/failures", "Nodes in trouble/missing traffic",
	"Nodes in trouble/without etcd", "Held packets/lost", "Signing in/errors", "Automatic certificates/{{state}}",
}

type dashboard struct {
	Panels []struct {
		Type, Title string
		Targets     []target
	}
	Templating struct {
		List []struct{ Name, Query string }
	}
}

type target struct {
	Expr, LegendFormat string
	Instant            bool
}

func (p *prometheus) checkDashboards() {
	files := must.Get(filepath.Glob(deploy + "grafana/*.json"))(p.T)
	if len(files) != 6 {
		p.Fatalf("the dashboards are %q", files)
	}
	queries := map[string]target{}
	for _, file := range files {
		var d dashboard
		must.Do(p.T, json.Unmarshal(must.Get(os.ReadFile(file))(p.T), &d))
		p.checkJobVariable(d)
		for _, panel := range d.Panels {
			if len(panel.Targets) == 0 && panel.Type != "row" {
				p.Errorf("%s has no query", panel.Title)
			}
			for _, t := range panel.Targets {
				name := strings.TrimSuffix(panel.Title+"/"+t.LegendFormat, "/")
				if _, taken := queries[name]; taken {
					p.Errorf("two queries are called %s", name)
				}
				queries[name] = t
			}
		}
	}
	p.Logf("%d queries", len(queries))
	rigtest.Eventually(p.T, func() error {
		var errs []error
		for name, t := range queries {
			if err := p.checkQuery(t, slices.Contains(mayStayZero, name)); err != nil {
				errs = append(errs, fmt.Errorf("%s: %s: %w", name, t.Expr, err))
			} else {
				delete(queries, name)
			}
		}
		return errors.Join(errs...)
	})
}

var labelValues, legendLabel = regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`), regexp.MustCompile(`\{\{(\w+)\}\}`)

func (p *prometheus) checkJobVariable(d dashboard) {
	variable := d.Templating.List[len(d.Templating.List)-1]
	parts := labelValues.FindStringSubmatch(variable.Query)
	if variable.Name != "job" || parts == nil {
		p.Fatalf("the last variable is %+v", variable)
	}
	jobs, _, _, err := p.LabelValues(p.Context(), parts[2], parts[1:2], p.began, time.Now())
	if err != nil || !slices.Equal(jobs, model.LabelValues{"warren", job}) {
		p.Errorf("the choice of installations is %v (%v)", jobs, err)
	}
}

// checkQuery requires a value above zero, because every series exists from the start.
func (p *prometheus) checkQuery(t target, mayBeZero bool) error {
	query := p.queryRange
	if t.Instant {
		query = p.queryNow
	}
	fill := func(job string) string {
		return strings.NewReplacer("$job", job, "$__rate_interval", "5m", "$__range", "10m").Replace(t.Expr)
	}
	lines, err := query(fill(job))
	if err != nil {
		return err
	}
	if !anyValue(lines, func(v model.SampleValue) bool { return (v > 0 || mayBeZero && v == 0) && !math.IsInf(float64(v), 0) }) {
		return fmt.Errorf("none of its %d lines has a value to show", len(lines))
	}
	for _, label := range legendLabel.FindAllStringSubmatch(t.LegendFormat, -1) {
		if lines[0].Metric[model.LabelName(label[1])] == "" {
			return fmt.Errorf("its legend has %s, which %v lacks", label[0], lines[0].Metric)
		}
	}
	if others, err := query(fill("another")); err != nil || len(others) > 0 {
		return errors.Join(err, errors.New("it shows installations that were not chosen"))
	}
	return nil
}
