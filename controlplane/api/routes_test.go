package api

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/runtime"
)

// TestWhoMayDoWhat, in package test, runs that table against the real programs.
func TestEveryRouteIsInTheAccessTable(t *testing.T) {
	table, err := os.ReadFile("../../test/testdata/routes.txt")
	if err != nil {
		t.Fatal(err)
	}
	const core = "/providers/Warren.Core"
	rows := strings.Split(strings.NewReplacer(
		"GROUP", "/subscriptions/default/resourceGroups/default"+core, "TEAM", "/subscriptions/default"+core, "CORE", core, "?", " ",
	).Replace(string(table)), "\n")
	for _, route := range New(Config{Runtime: runtime.External{}, Log: slog.New(slog.DiscardHandler)}).routes {
		if !slices.ContainsFunc(rows, func(row string) bool {
			fields := strings.Fields(row)
			if len(fields) < 9 || fields[7] != route.Method {
				return false
			}
			_, matches := arm.ParsePath(fields[8]).Match(arm.ParsePath(route.Path))
			return matches
		}) {
			t.Errorf("%s %s has no row", route.Method, route.Path)
		}
	}
}
