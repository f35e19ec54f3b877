package image

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestContextIsBounded(t *testing.T) {
	var in bytes.Buffer
	must.Do(t, tar.NewWriter(&in).WriteHeader(&tar.Header{Name: "dir/large", Size: maxContextBytes + 1}))
	if err := copyContext(tar.NewWriter(io.Discard), tar.NewReader(&in), nil); err == nil || !strings.Contains(err.Error(), ".dockerignore") {
		t.Errorf("got %v", err)
	}
}

func TestContextCarriesNoPrivilege(t *testing.T) {
	var in, out bytes.Buffer
	from := tar.NewWriter(&in)
	for _, header := range []*tar.Header{
		{Name: "dir/device", Typeflag: tar.TypeChar},
		{Name: "dir/.containerignore", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"},
		{Name: "dir/../../program", Mode: 0o4755, Uid: 7},
	} {
		must.Do(t, from.WriteHeader(header))
	}
	must.Do(t, copyContext(tar.NewWriter(&out), tar.NewReader(&in), nil))
	if got := must.Get(tar.NewReader(&out).Next())(t); got.Name != "program" || got.Mode != 0o755 || got.Uid != 0 {
		t.Errorf("the first entry is %+v", got)
	}
}
