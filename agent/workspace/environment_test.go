//go:build linux

package workspace

import "testing"

func TestMergePaths(t *testing.T) {
	const container = "/go/bin:/usr/bin"
	for probed, want := range map[string]string{
		"/nvm/bin:/go/bin:/usr/bin:/late": "/nvm/bin:/go/bin:/usr/bin:/late",
		"/nvm/bin:/sbin:/usr/bin":         "/nvm/bin:/go/bin:/usr/bin:/sbin",
		"":                                container,
	} {
		if got := mergePaths(probed, container); got != want {
			t.Errorf("%q is merged into %q, want %q", probed, got, want)
		}
	}
}
