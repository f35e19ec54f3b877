package version

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestDescribe(t *testing.T) {
	rigtest.Need(t, "git")
	script, err := os.ReadFile("describe.sh")
	if err != nil {
		t.Fatal(err)
	}
	// In a tree from "git archive" the placeholders are gone.
	if !strings.Contains(string(script), "$Format:") {
		t.Skip("this tree is an export, whose script knows its own version")
	}
	// Each case starts in a repository with one commit, which holds the script.
	const prelude = `
		mkdir -p internal/version && cp "$1/describe.sh" internal/version && cp "$1/../../.gitattributes" .
		commit() { git add -A && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a; }
		export_tree() { git archive --prefix=export/ HEAD | tar -x && cd export; }
		git init -q && commit
	`
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		steps, want string
		refused     bool
	}{
		"no tag":              {steps: "", want: `0\.0\.0-g[0-9a-f]{12}`},
		"another kind of tag": {steps: "git tag nightly", want: `0\.0\.0-g[0-9a-f]{12}`},
		"tag":                 {steps: "git tag v1.2.3", want: `1\.2\.3`},
		"after a tag":         {steps: "git tag v1.2.3; commit", want: `1\.2\.3-1-g[0-9a-f]{12}`},
		"changed":             {steps: "git tag v1.2.3; echo >>.gitattributes", want: `1\.2\.3-dirty`},
		"export of a tag":     {steps: "git tag v1.2.3; export_tree", want: `1\.2\.3`},
		"export without one":  {steps: "export_tree", want: `0\.0\.0-g[0-9a-f]{12}`},
		"copy in another repository": {
			steps: "git tag v1.2.3; mkdir copy; cp -R internal copy; cd copy", want: `0\.0\.0-devel`,
		},
		"no commit":      {steps: "rm -rf .git; git init -q", want: `(?s).*Set VERSION.*\n0\.0\.0-devel`},
		"given":          {steps: "git tag v1.2.3; export VERSION=v2.0.0-rc.1", want: `2\.0\.0-rc\.1`},
		"given too few":  {steps: "export VERSION=1.2", want: `.*"1\.2" is not like.*`, refused: true},
		"given a plus":   {steps: "export VERSION=1.2.3+a", want: `.*"1\.2\.3\+a" is not like.*`, refused: true},
		"unsuitable tag": {steps: "git tag v1", want: `.*"v1" is not like.*`, refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("sh", "-ec", prelude+test.steps+"\ninternal/version/describe.sh", "sh", here)
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
			out, err := cmd.CombinedOutput()
			if (err != nil) != test.refused || !regexp.MustCompile("^"+test.want+"\n$").Match(out) {
				t.Errorf("got %q and %v, want %s", out, err, test.want)
			}
		})
	}
}
