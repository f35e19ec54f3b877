// Package mounts tells where other file systems begin, so that a walk through a directory leaves volumes alone.
package mounts

import (
	"os"
	"strings"
)

// A Set has the paths of mount points.
type Set map[string]bool

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Read returns the mount points that this process sees.
func Read() (Set, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	set := Set{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			set[unescape.Replace(fields[4])] = true
		}
	}
	return set, err
}

// Within reports whether anything is mounted at dir or below it.
func (s Set) Within(dir string) bool {
	for path := range s {
		if strings.HasPrefix(path+"/", dir+"/") {
			return true
		}
	}
	return false
}
