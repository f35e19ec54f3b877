package browser

import (
	"fmt"
	"strings"
	"testing"
)

func TestCommandLines(t *testing.T) {
	for _, c := range []struct{ system, variable, value, want string }{
		{"linux", "", "", "[]"},
		{"linux", "DISPLAY", ":0", "[[xdg-open URL]]"},
		{"darwin", "", "", "[[open URL]]"},
		{"darwin", "SSH_CONNECTION", "x", "[]"},
		{"darwin", "BROWSER", "one --url=%s --new:two", "[[one --url=URL --new] [two URL]]"},
	} {
		getenv := func(name string) string { return map[string]string{c.variable: c.value}[name] }
		if got := fmt.Sprint(commandLines(c.system, getenv, "URL")); got != c.want {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestOnlyWebAddressesAreOpened(t *testing.T) {
	t.Setenv("BROWSER", "true")
	for _, address := range []string{"", "file:///etc/passwd", "--flag", "app://x", "https:x"} {
		if err := Open(address); err == nil || !strings.Contains(err.Error(), "not a web address") {
			t.Errorf("%q: %v", address, err)
		}
	}
}
