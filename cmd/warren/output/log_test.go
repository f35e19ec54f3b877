package output

import (
	"strings"
	"testing"
)

func TestLogCanOnlyColourATerminal(t *testing.T) {
	long := strings.Repeat("x", 200<<10)
	for log, want := range map[string]string{
		"plain\tnaïve\r\nno end":       "plain\tnaïve\r\nno end",
		"\x1b[1;31mred\x1b[0m\n":       "\x1b[1;31mred\x1b[0m\n",
		"\x1b]52;c;aGk=\a\x1b[2J\rx\n": `\x1b]52;c;aGk=\a\x1b[2J\rx` + "\n",
		long + "\n":                    long + "\n",
	} {
		var shown strings.Builder
		if err := copyToTerminal(&shown, strings.NewReader(log)); err != nil || shown.String() != want {
			t.Errorf("%.50q is shown as %.50q (%v)", log, shown.String(), err)
		}
	}
}
