package image

import (
	"fmt"
	"regexp"
	"strings"
)

// The classic builder has no here-documents, so a RUN with them becomes one line that has the shell
// decode the script. That line has no "<<", and so no engine can take the next lines for a part of it.

// maxScript leaves room in the longest line that the engines read, which has 64 KiB.
const maxScript = 60 << 10

var heredocWord = regexp.MustCompile(`^\d*<<(-?)["']?([A-Za-z_][\w.-]*)["']?$`)

// inlineHeredocs takes the here-documents of a RUN's command from the lines after it. It returns
// the command that replaces both, and how many of the lines it has taken.
func inlineHeredocs(command string, lines []string) (_ string, taken int, _ error) {
	var text, body string
	for _, word := range argument.FindAllString(command, -1) {
		match := heredocWord.FindStringSubmatch(word)
		if match == nil {
			continue
		}
		stripsTabs, end := match[1] == "-", match[2]
		for {
			if taken == len(lines) {
				return "", 0, fmt.Errorf("the here-document has no line %.40q to end it", end)
			}
			line := strings.TrimRight(lines[taken], "\r")
			if taken++; stripsTabs {
				line = strings.TrimLeft(line, "\t")
			}
			if text += "\n" + line; len(text) > maxScript {
				return "", 0, errLongScript
			} else if line == end {
				break
			}
			body += line + "\n"
		}
	}
	switch alone := heredocWord.MatchString(command); {
	case taken == 0:
		return command, 0, nil
	case alone && strings.HasPrefix(body, "#!"):
		command = `f=$(mktemp) && ` + printCommand(body) + ` >"$f" && chmod +x "$f" && "$f"; s=$?; rm -f "$f"; exit $s`
	case alone:
		command = `eval "$(` + printCommand(body) + `)"`
	default:
		command = `eval "$(` + printCommand(command+text) + `)"`
	}
	if len(command) > maxScript {
		return "", 0, errLongScript
	}
	return command, taken, nil
}

var errLongScript = fmt.Errorf("the here-document is longer than %d KiB; put it in a file, and COPY that", maxScript>>10)

// printCommand returns a shell command of printable ASCII that prints text.
func printCommand(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		switch {
		case c == '\n':
			escaped.WriteString(`\n`)
		case c < ' ', c > '~', c == '\\', c == '\'', c == '<':
			fmt.Fprintf(&escaped, `\0%03o`, c)
		default:
			escaped.WriteByte(c)
		}
	}
	return "printf %b '" + escaped.String() + "'"
}
