package apiserver

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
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
	s := New(Config{Runtime: runtime.External{}, Log: slog.New(slog.DiscardHandler)})
	defer s.builtin.conn.Close()
	for pattern, allowed := range s.routes {
		for method := range allowed {
			if !slices.ContainsFunc(rows, func(row string) bool {
				fields := strings.Fields(row)
				if len(fields) < 9 || fields[7] != method {
					return false
				}
				_, matches := arm.Match(pattern, fields[8])
				return matches
			}) {
				t.Errorf("%s %s has no row", method, pattern)
			}
		}
	}
}
