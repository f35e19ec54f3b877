package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"sigs.k8s.io/yaml"
)

// A dashboardSpec is one entry of dashboards.yaml, which describes the fields.
type dashboardSpec struct {
	Name, Title string
	Stats       []panel
	Rows        []struct {
		Title  string
		Graphs []panel
	}
}

type panel struct {
	Title, Unit, Description string
	Queries                  []query
	Quantiles                string
}

type query struct{ Expr, Legend string }

func writeDashboards() error {
	text, err := os.ReadFile("generate/dashboards.yaml")
	if err != nil {
		return err
	}
	var specs []dashboardSpec
	if err := yaml.UnmarshalStrict(text, &specs); err != nil {
		return fmt.Errorf("dashboards.yaml: %w", err)
	}
	for _, spec := range specs {
		if err := spec.write(); err != nil {
			return fmt.Errorf("the dashboard %s: %w", spec.Name, err)
		}
	}
	return nil
}

func (s dashboardSpec) write() error {
	model, errBuild := s.build()
	indented, errIndented := json.MarshalIndent(model, "", "  ")
	compact, errCompact := json.Marshal(model)
	if err := errors.Join(errBuild, errIndented, errCompact); err != nil {
		return err
	}
	file := *model.Uid + ".json"
	return errors.Join(writeFile("grafana/"+file, append(indented, '\n')), writeFile(chartFiles+file, append(compact, '\n')))
}

const gridWidth = 24

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

//nolint:staticcheck // The SDK deprecates this schema for one that only the newest Grafana reads.
func (s dashboardSpec) build() (dashboard.Dashboard, error) {
	const tag, jobs = "warren", "label_values(warren_build_info, job)"
	d := dashboard.NewDashboardBuilder("Warren / " + s.Title).Uid("warren-" + s.Name).Tags([]string{tag})
	d.Time("now-6h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	d.Link(dashboard.NewDashboardLinkBuilder("Warren").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).IncludeVars(true).KeepTime(true))
	d.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	d.WithVariable(dashboard.NewQueryVariableBuilder("job").Label("Installation").Datasource(datasource).
		Query(dashboard.StringOrMap{String: new(jobs)}).Refresh(dashboard.VariableRefreshOnTimeRangeChanged))

	var lastID uint32
	nextID := func() uint32 { lastID++; return lastID }
	for _, p := range s.Stats {
		d.WithPanel(p.statPanel().Id(nextID()).Span(gridWidth / uint32(len(s.Stats))))
	}
	for _, r := range s.Rows {
		d.WithRow(dashboard.NewRowBuilder(r.Title).Id(nextID()))
		columns := uint32(2)
		if len(r.Graphs)%3 == 0 {
			columns = 3
		}
		for _, p := range r.Graphs {
			d.WithPanel(p.graphPanel().Id(nextID()).Span(gridWidth / columns))
		}
	}
	return d.Build()
}

func (p panel) statPanel() *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(p.Title).Description(p.Description).Unit(p.Unit).Height(4).
		Datasource(datasource).Targets(p.targets((*prometheus.DataqueryBuilder).Instant)).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		ColorMode(common.BigValueColorModeNone).GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto)
}

func (p panel) graphPanel() *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(p.Title).Description(p.Description).Unit(p.Unit).Height(8).
		Datasource(datasource).Targets(p.targets((*prometheus.DataqueryBuilder).Range)).Min(0).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

func (p panel) targets(mode func(*prometheus.DataqueryBuilder) *prometheus.DataqueryBuilder) (all []cog.Builder[variants.Dataquery]) {
	queries := p.Queries
	if p.Quantiles != "" {
		buckets := "sum by (le) (rate(" + p.Quantiles + "_bucket[$__rate_interval]))"
		queries = append(queries,
			query{"histogram_quantile(0.5, " + buckets + ")", "median"},
			query{"histogram_quantile(0.99, " + buckets + ")", "99th percentile"})
	}
	for i, q := range queries {
		all = append(all, mode(prometheus.NewDataqueryBuilder().RefId(string(rune('A'+i))).Datasource(datasource).
			Expr(restrictToJob(q.Expr)).LegendFormat(cmp.Or(q.Legend, defaultLegend(q.Expr)))))
	}
	return all
}

var grouping = regexp.MustCompile(`^\w+ by \(([^)]*)\)`)

// defaultLegend names each series after the labels by which expr groups, if it does.
func defaultLegend(expr string) string {
	match := grouping.FindStringSubmatch(expr)
	if match == nil {
		return ""
	}
	return "{{" + strings.ReplaceAll(match[1], ", ", "}} {{") + "}}"
}

var selector = regexp.MustCompile(`\b((?:warren|etcd|process|go)_\w+)(?:\{([^}]*)\})?`)

// restrictToJob limits every selector in expr to the installation that the viewer has chosen.
func restrictToJob(expr string) string {
	return selector.ReplaceAllStringFunc(expr, func(text string) string {
		parts, matchers := selector.FindStringSubmatch(text), `job="$job"`
		if parts[2] != "" {
			matchers += ", " + parts[2]
		}
		return parts[1] + "{" + matchers + "}"
	})
}
