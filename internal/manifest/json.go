package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// DecodeJSON decodes the body of an API request into the struct that into points to.
// It reports mistakes as Read does, but without lines, and refuses a value of the wrong type.
func DecodeJSON(data []byte, into any) Problems { return decodeJSON(data, into, true) }

// DecodeLoosely is like DecodeJSON, but converts between numbers and text as Read does.
func DecodeLoosely(data []byte, into any) Problems { return decodeJSON(data, into, false) }

// decodeJSON does not use the YAML parser, because the API must accept all JSON and nothing else.
func decodeJSON(data []byte, into any, strict bool) Problems {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	node, err := readJSON(tokens, 0)
	if errors.Is(err, io.EOF) {
		err = errors.New("it ends too early")
	}
	if err != nil {
		return Problems{{Reason: "invalid JSON: " + err.Error()}}
	}
	if _, err := tokens.Token(); !errors.Is(err, io.EOF) || node.Kind != yaml.MappingNode || !utf8.Valid(data) {
		return Problems{{Reason: "must be one JSON object, in UTF-8"}}
	}
	d := newDecoder(strict)
	d.decode(node, into)
	return d.problems
}

// readJSON returns the next value as a YAML node, so that one decoder serves both formats.
func readJSON(tokens *json.Decoder, depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	token, err := tokens.Token()
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: fmt.Sprint(token)}
	switch token.(type) {
	case bool:
		node.Tag = "!!bool"
	case json.Number:
		node.Tag = "!!int"
	case string:
		node.Tag = "!!str"
	case json.Delim:
		node = &yaml.Node{Kind: yaml.SequenceNode}
		if token == json.Delim('{') {
			node.Kind = yaml.MappingNode
		}
		for tokens.More() {
			child, err := readJSON(tokens, depth+1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = tokens.Token() // This is the closing bracket.
	}
	return node, err
}
