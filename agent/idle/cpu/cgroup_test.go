package cpu

import (
	"testing"
	"testing/fstest"
	"time"
)

func TestCgroup(t *testing.T) {
	const stat, hosts = "usage_usec 3000000\nuser_usec 1\n", "usage_usec 9000000\n"
	for name, c := range map[string]struct {
		own   string
		files map[string]string
		want  time.Duration
	}{
		"version 2":                         {"0::/\n", map[string]string{"cpu.stat": stat}, 3 * time.Second},
		"version 2 in the host's namespace": {"0::/pods/a\n", map[string]string{"cpu.stat": hosts, "pods/a/cpu.stat": stat}, 3 * time.Second},
		"version 1":                         {"3:cpu,cpuacct:/docker/a\n0::/\n", map[string]string{"cpu,cpuacct/cpuacct.usage": "2000000000\n"}, 2 * time.Second},
		"none mounted":                      {"0::/\n", nil, 0},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.own)}}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, err := Cgroup(root)(); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
