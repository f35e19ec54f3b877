package main

import (
	"regexp"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// A board is one dashboard: a line of figures, and then rows of graphs.
type board struct {
	name, title string
	figures     []panel
	rows        []row
}

type row struct {
	title  string
	graphs []panel
}

type panel struct {
	title, unit, description string
	queries                  []query
}

func show(title, unit, description string, queries ...query) panel {
	return panel{title, unit, description, queries}
}

const gridWidth = 24

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

//nolint:staticcheck // The SDK deprecates this schema for one that only the newest Grafana reads.
func (b board) build() (dashboard.Dashboard, error) {
	const tag, jobs = "warren", "label_values(warren_build_info, job)"
	d := dashboard.NewDashboardBuilder("Warren / " + b.title).Uid("warren-" + b.name).Tags([]string{tag})
	d.Time("now-6h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	d.Link(dashboard.NewDashboardLinkBuilder("Warren").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).IncludeVars(true).KeepTime(true))
	d.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	d.WithVariable(dashboard.NewQueryVariableBuilder("job").Label("Installation").Datasource(datasource).
		Query(dashboard.StringOrMap{String: new(jobs)}).Refresh(dashboard.VariableRefreshOnTimeRangeChanged))

	var last uint32
	id := func() uint32 { last++; return last }
	for _, p := range b.figures {
		d.WithPanel(p.figure().Id(id()).Span(gridWidth / uint32(len(b.figures))))
	}
	for _, r := range b.rows {
		d.WithRow(dashboard.NewRowBuilder(r.title).Id(id()))
		across := uint32(2)
		if len(r.graphs)%3 == 0 {
			across = 3
		}
		for _, p := range r.graphs {
			d.WithPanel(p.graph().Id(id()).Span(gridWidth / across))
		}
	}
	return d.Build()
}

func (p panel) figure() *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(p.title).Description(p.description).Unit(p.unit).Height(4).
		Datasource(datasource).Targets(p.targets((*prometheus.DataqueryBuilder).Instant)).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		ColorMode(common.BigValueColorModeNone).GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto)
}

func (p panel) graph() *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(p.title).Description(p.description).Unit(p.unit).Height(8).
		Datasource(datasource).Targets(p.targets((*prometheus.DataqueryBuilder).Range)).Min(0).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
}

func (p panel) targets(mode func(*prometheus.DataqueryBuilder) *prometheus.DataqueryBuilder) (all []cog.Builder[variants.Dataquery]) {
	for i, q := range p.queries {
		all = append(all, mode(prometheus.NewDataqueryBuilder().RefId(string(rune('A'+i))).Datasource(datasource).Expr(inJob(q.expr)).LegendFormat(q.legend)))
	}
	return all
}

var selector = regexp.MustCompile(`\b((?:warren|etcd|process|go)_\w+)(?:\{([^}]*)\})?`)

// inJob narrows every selector to the installation that is chosen.
func inJob(expr string) string {
	return selector.ReplaceAllStringFunc(expr, func(text string) string {
		parts, matchers := selector.FindStringSubmatch(text), `job="$job"`
		if parts[2] != "" {
			matchers += ", " + parts[2]
		}
		return parts[1] + "{" + matchers + "}"
	})
}
