//go:build linux

// Package create measures how much longer it takes to get from a repository to a command's output
// with Warren than with an engine and Git alone.
package create

import (
	"fmt"
	"strings"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/engine"
)

// Suite is the create suite.
var Suite = harness.Suite{Name: "create", Rows: []string{"create"}, Systems: []string{harness.WarrenWSS}, Run: func(b *harness.Bench) {
	b.WithEngine(func(e *engine.Engine) { run(b, e) })
}}

const (
	plain   = "docker run and git clone"
	content = "a shop"
)

func run(b *harness.Bench, e *engine.Engine) {
	b.Paragraph("From nothing to the output of a command in a fresh clone, on Docker with the image present. The target is at most 2 s more than %s.", plain)
	repo, err := e.NewRepo("shop", map[string]string{"README": content, ".devcontainer.json": fmt.Sprintf(`{"image": %q}`, engine.Git)})
	if !b.Check("making the repository", err) {
		return
	}
	table := &report.Table{Base: plain}
	b.EachRound(func(t *harness.Trial, round int) {
		cli := must.Get(e.Up(t.Rig))(t).CLI
		warren := func(name string, flags ...string) func() (string, error) {
			t.CleanupErr(func() error {
				_, err := cli.Output("delete", name, "--volumes", "--ignore-not-found")
				return err
			})
			return func() (string, error) {
				must.Get(cli.Output(append([]string{"create", name}, flags...)...))(t)
				return cli.Output("ssh", name, "--", "cat README")
			}
		}
		// The first workspace of a server also makes Warren's own image.
		must.Get(warren("first", "--repo", repo.URL)())(t)
		container := fmt.Sprint("plain-", round)
		t.CleanupErr(func() error {
			_, err := e.Output("rm", "--force", container)
			return err
		})
		ways := []struct {
			name string
			run  func() (string, error)
		}{
			{plain, func() (string, error) {
				must.Get(e.Output("run", "--detach", "--name", container, engine.Git, "sleep", "600"))(t)
				must.Get(e.Output("exec", container, "git", "clone", repo.URL, "/shop"))(t)
				return e.Output("exec", container, "cat", "/shop/README")
			}},
			{"create --repo", warren("repo", "--repo", repo.URL)},
			{"create --repo --image", warren("image", "--repo", repo.URL, "--image", engine.Git)},
		}
		columns := map[string]report.Column{}
		for _, way := range ways {
			columns[way.name] = table.Column(way.name)
		}
		seconds := map[string]float64{}
		for _, way := range harness.Rotated(ways, round) {
			time.Sleep(harness.Settle)
			began := time.Now()
			if out := must.Get(way.run())(t); strings.TrimSpace(out) != content {
				t.Fatalf("%s printed %q", way.name, out)
			}
			seconds[way.name] = time.Since(began).Seconds()
		}
		for _, way := range ways {
			columns[way.name].Add(report.Cost("to the command's output", "s"), seconds[way.name])
			if way.name != plain {
				columns[way.name].Add(report.Cost("more than without Warren", "s"), seconds[way.name]-seconds[plain])
			}
		}
	})
	b.Print(table)
}
