package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var noticeName = regexp.MustCompile(`^(?i:LICEN[CS]E|COPYING|NOTICE)([.-].*)?$`)

// notices collects the licences of the modules in a platform's programs. Most licences require a
// copy to be distributed with the program.
func notices(p platform) (file, error) {
	// The standard library is under the same licence as golang.org/x, which is listed.
	out, err := p.goCommand("list", "-deps", "-buildvcs=false", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}")
	if err != nil {
		return file{}, err
	}
	text := bytes.NewBufferString("Warren's programs contain Go's standard library, which has the licence of\ngolang.org/x/sys, and these modules.\n")
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(out))) {
		module, dir, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return file{}, fmt.Errorf("looking for the licence of %s: %w", module, err)
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !noticeName.MatchString(e.Name()) })
		if len(entries) == 0 {
			return file{}, fmt.Errorf("%s has no licence in %s", module, dir)
		}
		for _, entry := range entries {
			data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return file{}, err
			}
			fmt.Fprintf(text, "\n======== %s, %s\n\n%s", module, entry.Name(), data)
		}
	}
	return file{"THIRD-PARTY-LICENSES", 0o644, text.Bytes()}, nil
}
