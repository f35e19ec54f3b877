package developer

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func (p *developer) setSecret(name, value string) rig.Command {
	command := p.Command("secret", "set", name)
	command.Stdin = value
	return command
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	const value = "correct-horse-battery"
	s := up(t)
	alice, bob := s.developer("alice"), s.developer("bob")
	s.output(alice.setSecret("GIT_TOKEN", value+"\n"))
	list := s.output(alice.Command("secret", "list"))
	expectContains(t, list, "GIT_TOKEN")
	rigtest.Expect(t, "bob's secrets", s.output(bob.Command("secret", "list")), "")
	s.expectFailure(bob.Command("secret", "remove", "GIT_TOKEN"), "no secret")

	s.expectFailure(alice.setSecret("1ST", value), "letters, digits")
	s.expectFailure(alice.setSecret("WARREN_SETUP", value), "WARREN_")
	s.expectFailure(alice.setSecret("EMPTY", "\n"), "is empty")
	s.expectFailure(alice.setSecret("BINARY", "\x80\x81"), "not text")
	s.expectFailure(alice.setSecret("ZERO", "a\x00b"), "zero byte")
	large := strings.Repeat("x", 32<<10)
	s.expectFailure(alice.setSecret("LARGE", large+"x"), "32 KiB")
	for _, name := range strings.Split("ABCDEFG", "") {
		s.output(bob.setSecret(name, large))
	}
	s.expectFailure(bob.setSecret("H", large), "256 KiB")
	mistake := s.run(alice.Command("secret", "set", "GIT_TOKEN="+value))
	expectContains(t, mistake.Stderr, "standard input")

	visible := map[string]string{"the list": list, "an error": mistake.Stderr, "the log": s.userGateway.Log()}
	must.Do(t, filepath.WalkDir(s.userGateway.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(path, ".tmp") {
			visible[path] = read(t, path)
		}
		return err
	}))
	var stored bool
	for where, text := range visible {
		stored = stored || strings.Contains(text, `"GIT_TOKEN":{"sealed"`)
		if strings.Contains(text, value) {
			t.Errorf("the value is in %s", where)
		}
	}
	rigtest.Expect(t, "whether the record was among the files", stored, true)

	s.output(s.admin.Command("offboard", "alice"))
	s.output(s.admin.Command("reinstate", "alice"))
	rigtest.Expect(t, "the secrets after offboarding", s.output(s.developer("alice").Command("secret", "list")), "")
}
