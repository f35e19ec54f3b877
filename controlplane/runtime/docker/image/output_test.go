package image

import (
	"io"
	"strings"
	"testing"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/test/must"
)

func TestOutput(t *testing.T) {
	out := newOutput()
	out.printf("one")
	out.printf("two")
	following := out.reader(t.Context(), runtime.LogOptions{Follow: true, TailLines: new(int64(1))})
	soFar := out.reader(t.Context(), runtime.LogOptions{})
	out.printf("three\x1b")
	out.close()
	for reader, want := range map[io.Reader]string{following: "two\nthree\n", soFar: "one\ntwo\n"} {
		if got := must.Get(io.ReadAll(reader))(t); string(got) != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
}

func TestOutputKeepsItsEnd(t *testing.T) {
	out := newOutput()
	slow := out.reader(t.Context(), runtime.LogOptions{Follow: true})
	for range 1000 {
		out.printf("%s", strings.Repeat("x", 1000))
	}
	out.printf("end")
	out.close()
	if got := string(must.Get(io.ReadAll(slow))(t)); len(got) > 2*maxOutput || !strings.HasSuffix(got, "x\nend\n") {
		t.Errorf("read %d bytes", len(got))
	}
}
