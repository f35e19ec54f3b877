// Command generate writes the Grafana dashboards, and gives the chart its copies of
// them and of the alert rules. It runs in deploy/.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// chartFiles is where the copies go, since Helm reads nothing outside a chart.
const chartFiles = "helm/warren/files"

func main() {
	err := copyAlerts()
	for _, b := range []board{traffic, agents, xds, sleep, coordination, core} {
		err = errors.Join(err, writeBoard(b))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func writeBoard(b board) error {
	model, err := b.build()
	if err != nil {
		return fmt.Errorf("the dashboard %s: %w", b.name, err)
	}
	readable, errReadable := json.MarshalIndent(model, "", "  ")
	compact, errCompact := json.Marshal(model)
	if err := errors.Join(errReadable, errCompact); err != nil {
		return err
	}
	file := *model.Uid + ".json"
	return errors.Join(write("grafana", file, append(readable, '\n')), write(chartFiles, file, append(compact, '\n')))
}

func copyAlerts() error {
	rules, err := os.ReadFile("prometheus/alerts.yaml")
	if err != nil {
		return err
	}
	return write(chartFiles, "alerts.yaml", append([]byte("# Copied from deploy/prometheus by \"go generate ./deploy\". DO NOT EDIT.\n"), rules...))
}

func write(dir, name string, data []byte) error {
	return os.WriteFile(filepath.Join(dir, name), data, 0o644) //nolint:gosec // They are source files.
}
