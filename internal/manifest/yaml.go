package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/aliasdata"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// documentBoundaries turns what jq and cat leave between two documents into what
// YAML expects there. It keeps the line numbers.
var documentBoundaries = strings.NewReplacer("}\n{", "}\n--- {", "}\r\n{", "}\r\n--- {", "\n\ufeff", "\n")

// surrogatePair also matches an escaped backslash, so that `\\ud83d` is not mistaken for an escape.
var surrogatePair = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..`)

// unescapeSurrogates replaces the one JSON escape that YAML lacks. Python writes every emoji that way.
func unescapeSurrogates(text string) string {
	return surrogatePair.ReplaceAllStringFunc(text, func(escape string) string {
		if escape != `\\` {
			_ = json.Unmarshal([]byte(`"`+escape+`"`), &escape) // The text is valid JSON.
		}
		return escape
	})
}

// reservedByYAML matches the characters that a JSON string may hold as they are, but that YAML
// refuses or takes for the end of a line.
var reservedByYAML = regexp.MustCompile(`[\x85\x{2028}\x{2029}\x{fffe}\x{ffff}]`)

// escapeReserved writes those characters as escapes. In valid JSON they occur only within strings.
func escapeReserved(text string) string {
	return reservedByYAML.ReplaceAllStringFunc(text, func(character string) string {
		return fmt.Sprintf(`\u%04x`, []rune(character)[0])
	})
}

// syntaxHints say how to mend the syntax errors that the parser words most obscurely.
var syntaxHints = map[string]string{ //nolint:gosec // These tokens are the parser's.
	"found character that cannot start any token": "indent with spaces, not tabs, and put text that starts with @ or ` in quotes",
	"did not find expected <document start>":      `put a line "---" between two documents`,
	"found invalid Unicode character escape code": `write the character itself, or as one escape such as \U0001F407`,
}

// parseDocuments returns a file's documents, up to the first syntax error. It reads JSON as YAML.
func parseDocuments(data []byte) ([]*yaml.Node, Problems) {
	// Windows PowerShell writes UTF-16.
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if json.Valid([]byte(text)) {
		text = escapeReserved(unescapeSurrogates(text))
	}
	// An alias may refer to an anchor in an earlier document. Only bad options can fail these two calls.
	sharedAnchors, _ := aliasdata.New(aliasdata.WithStream(true))
	parser, _ := yaml.NewLoader(strings.NewReader(documentBoundaries.Replace(text)), yaml.WithPlugin(sharedAnchors))
	var documents []*yaml.Node
	for err == nil {
		var document yaml.Node
		err = parser.Load(&document)
		documents = append(documents, document.Content...)
	}
	if errors.Is(err, io.EOF) {
		return documents, nil
	}
	return documents, Problems{syntaxProblem(err)}
}

func syntaxProblem(err error) Problem {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return Problem{Reason: err.Error()}
	case syntax.Stage == yaml.ReaderStage:
		return Problem{Reason: "is not text in UTF-8, or in UTF-16 with a byte-order mark: " + syntax.Message}
	}
	reason := "invalid YAML or JSON: " + syntax.Message
	if hint, ok := syntaxHints[syntax.Message]; ok {
		reason += "; " + hint
	} else if start := syntax.ContextMark.Line; start > 0 && start != syntax.Mark.Line {
		reason += fmt.Sprintf(" %s that starts on line %d", syntax.ContextMsg, start)
	}
	return Problem{Line: syntax.Mark.Line, Reason: reason}
}
