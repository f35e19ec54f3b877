package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// A repository's Dockerfile never reaches the engine. It is read here and written anew, with one
// instruction on each line and only known flags, so that the two cannot read it differently.

// An instruction is one logical line of a Dockerfile.
type instruction struct {
	line    int
	keyword string
	flags   []string
	rest    string
}

var (
	keywords = strings.Fields("ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER RUN SHELL STOPSIGNAL USER VOLUME WORKDIR")

	continuation    = regexp.MustCompile(`\\[ \t]*$`)
	escapeDirective = regexp.MustCompile("(?i)^#\\s*escape\\s*=\\s*`")
	heredoc         = regexp.MustCompile(`(^|\s)\d*<<-?["']?[A-Za-z_]`)
	// An engine takes some bytes beyond ASCII for spaces, and so could find a flag behind them.
	firstArgument = regexp.MustCompile(`^[!-~]`)
	ownerFlag     = regexp.MustCompile(`^--chown=[\w$:{}."-]+$`)
	// localSource matches nothing that could be or become a URL.
	localSource = regexp.MustCompile(`^[\w./*?\[\]+=,~ -]+$`)
	argument    = regexp.MustCompile(`(?:[^\s"']|"[^"]*"|'[^']*')+`)
)

func parseDockerfile(text string) (all []instruction, _ error) {
	var joined strings.Builder
	first := 0
	lines := strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")
	for n := 0; n < len(lines); n++ {
		line := strings.TrimRight(lines[n], "\r")
		switch trimmed := strings.TrimSpace(line); {
		case first == 0 && escapeDirective.MatchString(trimmed):
			return nil, fmt.Errorf("line %d: the escape directive is not supported", n+1)
		case trimmed == "" || trimmed[0] == '#':
			if n < len(lines)-1 || joined.Len() == 0 {
				continue
			}
			line = ""
		case joined.Len() == 0:
			first = n + 1
		}
		joined.WriteString(continuation.ReplaceAllString(line, ""))
		if continuation.MatchString(line) && n < len(lines)-1 {
			continue
		}
		in := instruction{line: first}
		in.keyword, in.rest = cutWord(joined.String())
		in.keyword = strings.ToUpper(in.keyword)
		for strings.HasPrefix(in.rest, "--") {
			var flag string
			flag, in.rest = cutWord(in.rest)
			in.flags = append(in.flags, flag)
		}
		if in.keyword == "RUN" {
			command, taken, err := inlineHeredocs(in.rest, lines[n+1:])
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", first, err)
			}
			in.rest, n = command, n+taken
		}
		all = append(all, in)
		joined.Reset()
	}
	return all, nil
}

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// A rewriter writes the Dockerfile that the engine gets.
type rewriter struct {
	// args are the build's. target is the last stage to build, or empty for the last of all.
	args   map[string]string
	target string
	// resolve returns the ID of an image that the engine then has.
	resolve func(name string) (string, error)
	// preamble is an instruction that goes first in each stage.
	preamble string

	globals map[string]string // the arguments that are declared before the first stage
	stages  []string          // their names in the original, in lower case
}

// platformArgs are those that BuildKit defines, and that many Dockerfiles use.
func platformArgs() map[string]string {
	args := map[string]string{}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		args[prefix+"PLATFORM"], args[prefix+"OS"], args[prefix+"ARCH"] = "linux/"+runtime.GOARCH, "linux", runtime.GOARCH
	}
	return args
}

func (w *rewriter) rewrite(text string) (string, error) {
	all, err := parseDockerfile(text)
	if err != nil {
		return "", refusal{err}
	}
	w.globals = platformArgs()
	var result strings.Builder
	for _, in := range all {
		if in.keyword == "FROM" && w.hasTarget() {
			break
		}
		if err := check(&in); err != nil {
			return "", refusal{fmt.Errorf("line %d: %w", in.line, err)}
		}
		if err := w.translate(&in); err != nil {
			return "", fmt.Errorf("line %d: %w", in.line, err)
		}
		result.WriteString(strings.Join(slices.Concat([]string{in.keyword}, in.flags, []string{in.rest}), " ") + "\n")
		if in.keyword == "FROM" {
			result.WriteString(w.preamble + "\n")
		}
	}
	if len(w.stages) == 0 {
		return "", refusal{errors.New("there is no FROM")}
	} else if w.target != "" && !w.hasTarget() {
		return "", refusal{fmt.Errorf("there is no stage %q", w.target)}
	}
	return result.String(), nil
}

func (w *rewriter) hasTarget() bool {
	return w.target != "" && slices.Contains(w.stages, strings.ToLower(w.target))
}

// check refuses what would have the engine fetch something, and what only BuildKit can do. It drops
// the flags that change no more than the build's speed.
func check(in *instruction) error {
	const prebuild = "; build the image elsewhere, and name it as the image"
	takesFiles := in.keyword == "ADD" || in.keyword == "COPY"
	switch {
	case in.keyword == "ONBUILD":
		return errors.New("ONBUILD is not supported" + prebuild)
	case !slices.Contains(keywords, in.keyword):
		return fmt.Errorf("%.40q is not an instruction", in.keyword)
	case strings.HasSuffix(in.rest, `\`), in.rest == "", takesFiles && !firstArgument.MatchString(in.rest):
		return fmt.Errorf("%s has no arguments that can be read", in.keyword)
	case (takesFiles || in.keyword == "RUN") && heredoc.MatchString(in.rest) && !json.Valid([]byte(in.rest)):
		return errors.New("this here-document needs BuildKit" + prebuild)
	case in.keyword == "RUN" && !firstArgument.MatchString(in.rest):
		return errors.New("the command of RUN must start with an ASCII character")
	}
	in.flags = slices.DeleteFunc(in.flags, func(flag string) bool {
		mount, isMount := strings.CutPrefix(flag, "--mount=")
		return takesFiles && flag == "--link" || in.keyword == "RUN" && isMount && slices.Contains(strings.Split(mount, ","), "type=cache")
	})
	for n, flag := range in.flags {
		switch name, _, _ := strings.Cut(flag, "="); {
		case takesFiles && ownerFlag.MatchString(flag):
			in.flags[n] = strings.ReplaceAll(flag, `"`, "")
		case in.keyword == "HEALTHCHECK", in.keyword == "FROM" && name == "--platform", in.keyword == "COPY" && name == "--from":
		case takesFiles && name == "--chmod":
			return fmt.Errorf(`%s --chmod needs BuildKit; use "RUN chmod" after it, or%s`, in.keyword, prebuild[1:])
		default:
			return fmt.Errorf("%s %.40s is not supported%s", in.keyword, name, prebuild)
		}
	}
	if in.keyword != "ADD" {
		return nil
	}
	var paths []string
	if json.Unmarshal([]byte(in.rest), &paths) != nil {
		paths = strings.Fields(in.rest)
	}
	for _, source := range paths[:max(len(paths)-1, 0)] {
		if !localSource.MatchString(source) {
			return fmt.Errorf("ADD takes only plain paths, and not %.100q, because the engine would fetch a URL from outside the workspace's network; use COPY, or RUN with curl", source)
		}
	}
	return nil
}

// translate replaces the names of stages and images.
func (w *rewriter) translate(in *instruction) (err error) {
	switch in.keyword {
	case "ARG":
		if len(w.stages) == 0 {
			w.declare(in.rest)
		}
	case "FROM":
		return w.translateFrom(in)
	case "COPY":
		for n, flag := range in.flags {
			if name, ok := strings.CutPrefix(flag, "--from="); ok {
				if index, errIndex := strconv.Atoi(name); errIndex == nil && index >= 0 && index < len(w.stages) {
					name = stageName(index)
				} else if name, err = w.source(name); err != nil {
					return err
				}
				in.flags[n] = "--from=" + name
			}
		}
	}
	return nil
}

func (w *rewriter) translateFrom(in *instruction) error {
	for _, flag := range in.flags {
		if platform := w.expand(strings.TrimPrefix(flag, "--platform=")); platform != "linux/"+runtime.GOARCH {
			return refusal{fmt.Errorf("the server's platform is linux/%s, and not %.40q", runtime.GOARCH, platform)}
		}
	}
	words, name := strings.Fields(in.rest), ""
	if len(words) == 3 && strings.EqualFold(words[1], "AS") {
		name = strings.ToLower(words[2])
	} else if len(words) != 1 {
		return refusal{errors.New("FROM takes an image, and perhaps AS and a name")}
	}
	base, err := w.source(words[0])
	in.flags, in.rest = nil, base+" AS "+stageName(len(w.stages))
	w.stages = append(w.stages, name)
	return err
}

func stageName(index int) string { return "stage-" + strconv.Itoa(index) }

// source returns what stands for an earlier stage or an image.
func (w *rewriter) source(word string) (string, error) {
	name := w.expand(word)
	switch index := slices.Index(w.stages, strings.ToLower(name)); {
	case name == "":
		return "", refusal{fmt.Errorf("%.100q names no image", word)}
	case index >= 0:
		return stageName(index), nil
	case name == "scratch":
		return name, nil
	}
	return w.resolve(name)
}

func (w *rewriter) declare(declarations string) {
	for _, declaration := range argument.FindAllString(declarations, -1) {
		name, standard, hasStandard := strings.Cut(declaration, "=")
		if value, given := w.args[name]; given {
			w.globals[name] = value
		} else if hasStandard {
			w.globals[name] = w.expand(standard)
		}
	}
}

// maxExpansion keeps arguments that repeat each other from filling memory. No name is as long.
const maxExpansion = 1024

// expand replaces $NAME, ${NAME}, ${NAME:-DEFAULT} and ${NAME:+OTHER}, and removes quotes.
func (w *rewriter) expand(word string) string {
	word = strings.NewReplacer(`"`, "", "'", "").Replace(word)
	word = os.Expand(word[:min(len(word), maxExpansion)], func(expression string) string {
		if name, other, ok := strings.Cut(expression, ":-"); ok {
			if w.globals[name] == "" {
				return w.expand(other)
			}
			return w.globals[name]
		} else if name, other, ok := strings.Cut(expression, ":+"); ok && w.globals[name] != "" {
			return w.expand(other)
		}
		return w.globals[expression]
	})
	return word[:min(len(word), maxExpansion)]
}
