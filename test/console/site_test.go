//go:build e2e

package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/browser"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

// A site is one `warrend up`, with its console at url.
type site struct {
	*rig.Installation
	t   *testing.T
	rig *rig.Rig
	url string
}

func up(t *testing.T, flags ...string) *site {
	t.Parallel()
	r := rigtest.New(t)
	in := must.Get(r.Up(rig.Options{Flags: flags}))(t)
	return &site{Installation: in, t: t, rig: r, url: fmt.Sprintf("http://localhost:%d/", in.HTTPPort)}
}

func (s *site) warren(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(must.Get(s.CLI.Output(args...))(s.t))
}

func (s *site) publish(name, spec string) {
	s.t.Helper()
	must.Do(s.t, s.CLI.Apply("apiVersion: frp.byai.io/v1beta1\nkind: WorkspaceTemplate\nmetadata: {name: "+name+"}\nspec:"+spec))
}

// browse returns a browser that fails the test if the console throws an exception or violates its
// Content-Security-Policy.
func (s *site) browse() *browser.Browser {
	b := browser.Start(s.t, browser.Options{})
	s.t.Cleanup(func() {
		for _, problem := range b.Problems() {
			if strings.HasPrefix(problem, s.url) {
				s.t.Error(problem)
			}
		}
	})
	return b
}

// signIn opens a page of the console with a new token. user holds the arguments of `warren token
// user`.
func (s *site) signIn(page string, user ...string) *browser.Browser {
	s.t.Helper()
	b := s.browse()
	b.Open(s.url + page)
	b.Type("input[name=token]", s.warren(append([]string{"token", "user"}, user...)...))
	b.Press(browser.Enter)
	b.WaitText("Sign out")
	return b
}

func waitPhase(b *browser.Browser, phase string) {
	b.WaitFor(fmt.Sprintf(`document.querySelector("main .badge").innerText === %q`, phase))
}

func waitClosed(b *browser.Browser) { b.WaitFor(`!document.querySelector("dialog")`) }
