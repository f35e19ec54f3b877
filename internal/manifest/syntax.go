package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth bounds the nesting of JSON and of merge keys.
const maxDepth = 64

var (
	startsLikeJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	yamlErrorText  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	indentedByTab  = regexp.MustCompile(`(?m)^ *\t`)
)

// documents splits a file into its documents, up to the first syntax error.
func documents(data []byte) ([]*yaml.Node, Problems) {
	// Windows PowerShell writes UTF-16, and cat leaves the marks of later files
	// in the middle.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, Problems{{Reason: "is not text in UTF-8, or in UTF-16 with a byte-order mark"}}
	}
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n"))

	if !startsLikeJSON.Match(text) {
		return yamlDocuments(text)
	}
	// YAML is not quite a superset of JSON: it knows neither all its escapes nor
	// one value straight after another. But what starts like JSON may be YAML.
	nodes, problems := jsonDocuments(text)
	if problems != nil {
		if nodes, problems := yamlDocuments(text); problems == nil {
			return nodes, nil
		}
	}
	return nodes, problems
}

func yamlDocuments(text []byte) ([]*yaml.Node, Problems) {
	var nodes []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil:
			parts := yamlErrorText.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(parts[1])
			reason := "invalid YAML: " + parts[2]
			if tab := indentedByTab.FindIndex(text); tab != nil {
				reason += fmt.Sprintf("; line %d is indented with a tab, where YAML needs spaces", 1+bytes.Count(text[:tab[0]], []byte("\n")))
			}
			return nodes, Problems{{Line: line, Reason: reason}}
		}
		nodes = append(nodes, document.Content...)
	}
}

// jsonReader turns JSON into YAML nodes, so that one decoder serves both.
type jsonReader struct {
	tokens *json.Decoder
	text   []byte
	// line is the one at offset.
	line, offset int
}

func jsonDocuments(text []byte) ([]*yaml.Node, Problems) {
	r := jsonReader{tokens: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.tokens.UseNumber()
	var nodes []*yaml.Node
	for end := len(bytes.TrimRight(text, " \t\r\n")); r.offset < end; {
		node, err := r.value(0)
		if errors.Is(err, io.EOF) {
			err = errors.New("it ends too early")
		}
		if err != nil {
			return nodes, Problems{{Line: r.line, Reason: "invalid JSON: " + err.Error()}}
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.tokens.Token()
	offset := int(r.tokens.InputOffset())
	r.line += bytes.Count(r.text[r.offset:offset], []byte("\n"))
	r.offset = offset
	return token, err
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = "!!null"
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	case json.Number:
		node.Tag, node.Value = "!!int", token.String()
	case string:
		node.Tag, node.Value = "!!str", token
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.tokens.More() {
			child, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.token()
	}
	return node, err
}
