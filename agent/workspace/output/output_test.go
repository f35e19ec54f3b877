package output

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestWriter(t *testing.T) {
	long := strings.Repeat("x", maxLine)
	for name, c := range map[string]struct{ in, want string }{
		"a secret":                 {"a hunter2 b\n", "a *** b\n"},
		"the longer of two":        {"hunter2000\n", "***\n"},
		"a coloured secret":        {"\x1b[1mhun\x1b[0mter2\n", "***\n"},
		"a secret of many lines":   {"{\n  key-material\n}\n", "{\n  ***\n}\n"},
		"a line that does not end": {"hunter2", "***\n"},
		"controls":                 {"a\x1b]0;title\a\x00\u009b\u202e\tb\n", "a\tb\n"},
		"progress":                 {"1%\r2%\r3%\rdone\n", "1%\ndone\n"},
		"lines that end in both":   {"a\r\nb\r\n\r\nc\r", "a\nb\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := logBytewise(c.in); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
	for pad := range 24 {
		got := logBytewise(long[pad:] + strings.Repeat("hunter2-", 5))
		if strings.ContainsAny(got, "hu2") || strings.Count(got, "\n") != 2 {
			t.Errorf("a long line was logged as %q", strings.ReplaceAll(got, "x", ""))
		}
	}
}

func logBytewise(text string) string {
	var out strings.Builder
	log := New(&out)
	log.Mask([]string{"hunter2", "hunter2000", "{\n key-material\n}", ""})
	w := log.Writer("", nil)
	bulk := max(len(text)-100, 0)
	_, _ = w.Write([]byte(text[:bulk]))
	for i := bulk; i < len(text); i++ {
		_, _ = w.Write([]byte{text[i]})
	}
	w.Flush()
	return out.String()
}
