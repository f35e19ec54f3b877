package mesh

import (
	"testing"
)

func FuzzMeshHeader(f *testing.F) {
	f.Add("user-alice-studio 1234 ssh 2001:db8::1 from-a-later-version")
	f.Add("a b c -")
	f.Add("a b c - 22")
	f.Add("a b c/udp - 53")
	f.Add("a b c@0123 - 0 ssh resume")
	f.Fuzz(func(t *testing.T, line string) {
		h, err := ParseHeader(line)
		if err != nil {
			return
		}
		if again, err := ParseHeader(h.String()); err != nil || again != h {
			t.Errorf("%q: %+v became %+v, %v", line, h, again, err)
		}
	})
}
