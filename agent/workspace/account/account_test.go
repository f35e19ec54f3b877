package account

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestLookup(t *testing.T) {
	root := fstest.MapFS{
		"etc/passwd": {Data: []byte("broken\nghost:x:none:0::/:\ndev:x:1000:100::/home/dev:/bin/zsh")},
		"etc/group":  {Data: []byte("users:x:100:dev\ndocker:x:999:ann,dev\nstaff:x:50:developer\n")},
	}
	for spec, want := range map[string]string{
		"dev":        "dev 1000 [100 999] /bin/zsh",
		"1000":       "dev 1000 [100 999] /bin/zsh",
		"dev:staff":  "dev 1000 [50 100 999] /bin/zsh",
		"1234":       "1234 1234 [0] ",
		"1234:77":    "1234 1234 [77] ",
		"ghost":      `the image has no user "ghost"`,
		"-1":         `the image has no user "-1"`,
		"4294967295": `the image has no user "4294967295"`,
		"dev:absent": `the image has no group "absent"`,
	} {
		user, err := Lookup(root, spec)
		got := fmt.Sprintf("%s %d %d %s", user, user.UID, user.Groups, user.Shell)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s is %q, want %q", spec, got, want)
		}
	}
}
