package sshconfig

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxIncludeDepth is OpenSSH's limit on files that include files.
const maxIncludeDepth = 16

var (
	directiveLine = regexp.MustCompile(`^\s*(\w+)[\s=]*(.*)`)
	argument      = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// parseDirective returns a line's keyword in lower case, and its arguments.
func parseDirective(line string) (keyword string, args []string) {
	parts := directiveLine.FindStringSubmatch(line)
	if parts == nil {
		return "", nil
	}
	for _, arg := range argument.FindAllString(parts[2], -1) {
		if strings.HasPrefix(arg, "#") {
			break
		}
		args = append(args, strings.Trim(arg, `"'`))
	}
	return strings.ToLower(parts[1]), args
}

// HostsInUse returns a function that reports whether a name already means something to the
// user's ssh: it matches a pattern of theirs other than "*", or is a known host.
func (f Files) HostsInUse() func(name string) bool {
	patterns := f.hostPatterns(f.Config, 0, map[string]bool{f.hosts(): true})
	return func(name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(strings.ToLower(pattern), name) // A bad pattern matches nothing.
			return matched && pattern != "*"
		}) || f.isKnownHost(name)
	}
}

// hostPatterns returns the patterns in a file and in those that it includes. Like ssh, it skips files that it cannot read.
func (f Files) hostPatterns(file string, depth int, seen map[string]bool) (patterns []string) {
	if seen[file] || depth > maxIncludeDepth {
		return nil
	}
	seen[file] = true
	text, _ := os.ReadFile(file)
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	if before, after, err := cutBlock(text); err == nil {
		text = slices.Concat(before, after)
	}
	for line := range strings.Lines(string(text)) {
		switch keyword, args := parseDirective(line); keyword {
		case "host":
			patterns = append(patterns, args...)
		case "match":
			for i := 1; i < len(args); i++ {
				if criterion := strings.ToLower(args[i-1]); criterion == "host" || criterion == "originalhost" {
					patterns = append(patterns, strings.Split(args[i], ",")...)
				}
			}
		case "include":
			for _, arg := range args {
				included, _ := filepath.Glob(f.includePath(arg))
				for _, file := range included {
					patterns = append(patterns, f.hostPatterns(file, depth+1, seen)...)
				}
			}
		}
	}
	return patterns
}

func (f Files) includePath(include string) string {
	if relative, ok := strings.CutPrefix(include, "~/"); ok {
		return filepath.Join(f.Home, relative)
	} else if !filepath.IsAbs(include) {
		return filepath.Join(f.Home, ".ssh", include)
	}
	return include
}

// isKnownHost asks ssh-keygen, because the names in that file may be hashed.
func (f Files) isKnownHost(name string) bool {
	file := filepath.Join(f.Home, ".ssh", "known_hosts")
	_, err := os.Stat(file)
	return err == nil && exec.Command("ssh-keygen", "-F", name, "-f", file).Run() == nil
}
