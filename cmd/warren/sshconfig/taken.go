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

// maxDepth is OpenSSH's limit on files that include files.
const maxDepth = 16

var (
	directiveLine = regexp.MustCompile(`^\s*(\w+)[\s=]*(.*)`)
	argument      = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// directive returns a line's keyword in lower case, and its arguments.
func directive(line string) (keyword string, args []string) {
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

// Taken returns a function that reports whether a name already means something to the
// user's ssh: it fits a pattern of theirs other than "*", or is a known host.
func (f Files) Taken() func(name string) bool {
	patterns := f.patterns(f.Config, 0, map[string]bool{f.hosts(): true})
	return func(name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(strings.ToLower(pattern), name) // A bad pattern fits nothing.
			return matched && pattern != "*"
		}) || f.isKnownHost(name)
	}
}

// patterns passes over files that cannot be read, as ssh does.
func (f Files) patterns(file string, depth int, seen map[string]bool) (patterns []string) {
	if seen[file] || depth > maxDepth {
		return nil
	}
	seen[file] = true
	text, _ := os.ReadFile(file)
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	if before, after, err := cutBlock(text); err == nil {
		text = slices.Concat(before, after)
	}
	for line := range strings.Lines(string(text)) {
		switch keyword, args := directive(line); keyword {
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
				included, _ := filepath.Glob(f.resolve(arg))
				for _, file := range included {
					patterns = append(patterns, f.patterns(file, depth+1, seen)...)
				}
			}
		}
	}
	return patterns
}

func (f Files) resolve(include string) string {
	if rest, ok := strings.CutPrefix(include, "~/"); ok {
		return filepath.Join(f.Home, rest)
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
