package envflag

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestTypedFlagSilencesItsAlternative(t *testing.T) {
	t.Setenv("WARREN_TOKEN", "env")
	t.Setenv("WARREN_TOKEN_FILE", "env-file")
	t.Setenv("WARREN_CA_FILE", "env-ca")
	for line, want := range map[string][3]string{
		"":               {"env", "env-file", "env-ca"},
		"--token t":      {"t", "", "env-ca"},
		"--token-file f": {"", "f", "env-ca"},
		"--ca-file c":    {"env", "env-file", "c"},
	} {
		var got [3]string
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		for i, name := range []string{"token", "token-file", "ca-file"} {
			flags.StringVar(&got[i], name, "", "")
		}
		if err := flags.Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		if err := Apply(flags); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", line, got, err, want)
		}
	}
}
