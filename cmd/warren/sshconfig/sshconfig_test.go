package sshconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/internal/atomicfile"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := atomicfile.Replace(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func newFiles(t *testing.T, home string) Files {
	home = filepath.Join(t.TempDir(), home)
	return Files{Home: home, Config: filepath.Join(home, ".ssh", "config"), Dir: filepath.Join(home, ".warren", "ssh")}
}

const block = beginMark + "\nInclude new\n" + endMark + "\n"

func TestBlock(t *testing.T) {
	old := strings.Replace(block, "new", "old", 1)
	for name, c := range map[string]struct{ text, with, without string }{
		"empty":            {"", block, ""},
		"no final newline": {"Host *\n  User me", block + "Host *\n  User me", "Host *\n  User me"},
		"CRLF":             {"Host a\r\n\r\n", strings.ReplaceAll(block, "\n", "\r\n") + "Host a\r\n\r\n", "Host a\r\n\r\n"},
		"not UTF-8":        {"# \xe9\n", block + "# \xe9\n", "# \xe9\n"},
		"byte order mark":  {"\ufeffHost a\n", "\ufeff" + block + "Host a\n", "\ufeffHost a\n"},
		"below a comment":  {"# mine\n" + old + "Host a\n", "# mine\n" + block + "Host a\n", "# mine\nHost a\n"},
		"below a host":     {"host=a\n" + old + "Host b\n", block + "host=a\nHost b\n", "host=a\nHost b\n"},
	} {
		with := must.Value(setBlock([]byte(c.text), []string{"Include new"}))
		again, without := must.Value(setBlock(with, []string{"Include new"})), must.Value(setBlock(with, nil))
		if string(with) != c.with || string(again) != c.with || string(without) != c.without {
			t.Errorf("%s: with the block %q, again %q, and without %q", name, with, again, without)
		}
	}
}

func TestADamagedFileIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		beginMark + "\nHost a\n":            "one line",
		"Host a\n" + endMark:                "one line",
		endMark + "\n" + beginMark:          "one line",
		block + block:                       "one line",
		beginMark + "\nUser me\n" + endMark: `"User me" would be lost`,
		"\xff\xfeH\x00o\x00":                "UTF-8",
	} {
		f := newFiles(t, "")
		writeFile(t, f.Config, text)
		_, errInstall := f.Install([]string{"true"})
		_, errRemove := f.Remove()
		for _, err := range []error{errInstall, errRemove} {
			if err == nil || !strings.Contains(err.Error(), want) || string(must.Value(os.ReadFile(f.Config))) != text {
				t.Errorf("for %q the error is %v, want %q and no change", text, err, want)
			}
		}
	}
}

func TestLinksAndModesStay(t *testing.T) {
	f := newFiles(t, "")
	linked := filepath.Join(f.Home, "dotfiles")
	writeFile(t, f.Config+".other", "")
	must.Value(0, os.Symlink(linked, f.Config))
	if _, err := f.Install([]string{"true"}); err == nil || !strings.Contains(err.Error(), "does not exist") {
		t.Errorf("for a link to nothing the error is %v", err)
	}
	writeFile(t, linked, "Host a\n")
	must.Value(0, os.Chmod(linked, 0o400))
	if _, err := f.Install([]string{"true"}); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("for a read-only file the error is %v", err)
	}
	must.Value(0, os.Chmod(linked, 0o640)) //nolint:gosec // Not the default.
	must.Value(f.Install([]string{"true"}))
	text, mode := must.Value(os.ReadFile(linked)), must.Value(os.Stat(linked)).Mode()
	if must.Value(os.Readlink(f.Config)) != linked || !strings.HasPrefix(string(text), beginMark) || mode != 0o640 {
		t.Errorf("the linked file has mode %v and %q", mode, text)
	}
}

// The real ssh reads the files, and shows how it understood them by running their commands.
func TestAwkwardPaths(t *testing.T) {
	rigtest.Need(t, "ssh")
	for home, wantRefresh := range map[string]bool{"plain": true, "a b": true, "100%h %": true, "$HOME [x]*;#`id`": true, "O'Brien": false} {
		f := newFiles(t, home)
		proxied, refreshed := filepath.Join(f.Home, "proxied"), filepath.Join(f.Home, "refreshed")
		must.Value(0, f.SetHosts([]Host{{Names: []string{"a", "a.warren"}, User: "dev", Proxy: []string{"touch", proxied}, Identities: f.Identities()}}))
		refreshes := must.Value(f.Install([]string{"touch", refreshed}))
		must.Value(f.PublicKey())

		for _, name := range []string{"a", "a.warren"} {
			out, _ := exec.Command("ssh", "-F", f.Config, "-v", name).CombinedOutput() // The proxy hangs up.
			_, errProxy := os.Stat(proxied)
			_, errRefresh := os.Stat(refreshed)
			loadedKey := strings.Contains(string(out), "identity file "+f.key()+" type ")
			if errProxy != nil || !loadedKey || refreshes != wantRefresh || (errRefresh == nil) != (wantRefresh && name != "a") {
				t.Errorf("%s in %q: proxy %v, refresh %v, %v\n%s", name, home, errProxy, refreshes, errRefresh, out)
			}
		}
	}
}

func TestTextThatSSHWouldActOn(t *testing.T) {
	for _, h := range []Host{
		{Names: []string{"a\nProxyCommand x"}}, {Names: []string{"*"}}, {Names: []string{"-oX"}}, {Names: []string{"a\n"}}, {Names: []string{"a b"}},
		{Names: []string{"a"}, User: "me\nLocalCommand x"}, {Names: []string{"a"}, User: "%h"}, {Names: []string{"a"}, User: "-oX"},
		{Names: []string{"a"}, Proxy: []string{"a\nb"}},
		{Names: []string{"a"}, Identities: []string{`a"b`}}, {Names: []string{"a"}, Identities: []string{"${X}"}},
	} {
		if options, err := h.Options(); err == nil {
			t.Errorf("%+v gave %q", h, options)
		}
	}
}

func TestWindowsCommandLine(t *testing.T) {
	got := must.Value(commandLine("windows", []string{`C:\Program Files\warren.exe`, "--config", `C:\Users\me\config`}))
	if want := `"C:/Program Files/warren.exe" --config C:/Users/me/config`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHostsInUse(t *testing.T) {
	rigtest.Need(t, "ssh-keygen")
	f := newFiles(t, "")
	writeFile(t, f.Config, "Host *\nHOST=one \"Two\" dev-* !negated # comment\nMatch user me host x,matched\nInclude conf.d/* ~/extra config\n")
	writeFile(t, filepath.Join(f.Home, ".ssh", "conf.d", "work"), "Host included\r\n")
	writeFile(t, filepath.Join(f.Home, "extra"), "Host home\n  HostName target\n")
	writeFile(t, filepath.Join(f.Home, ".ssh", "known_hosts"), "known "+must.Value(f.PublicKey())+"\n")
	must.Value(0, f.SetHosts([]Host{{Names: []string{"ours"}}}))
	must.Value(f.Install([]string{"true"}))

	inUse := f.HostsInUse()
	theirs := []string{"one", "two", "dev-box", "matched", "included", "home", "known"}
	for _, name := range append(theirs, "ours", "negated", "comment", "me", "target", "studio") {
		if got := inUse(name); got != slices.Contains(theirs, name) {
			t.Errorf("inUse(%q) is %v", name, got)
		}
	}
}

func TestOneKey(t *testing.T) {
	f := newFiles(t, "")
	keys := make([]string, 8)
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() { keys[i] = must.Value(f.PublicKey()) })
	}
	wg.Wait()
	if mode := must.Value(os.Stat(f.key())).Mode(); len(slices.Compact(keys)) != 1 || mode != 0o600 {
		t.Errorf("the keys are %q, with mode %v", keys, mode)
	}
	writeFile(t, f.key(), "damaged")
	if _, err := f.PublicKey(); err == nil || string(must.Value(os.ReadFile(f.key()))) != "damaged" {
		t.Errorf("a damaged key was replaced: %v", err)
	}
}
