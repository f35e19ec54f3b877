package devcontainer

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// A document is devcontainer.json or the image's label.
type document struct {
	*reader
	name string
	data []byte
}

// A value is a part of a document that knows its position. Asking for a type that it does not have
// fails the reader. An absent value has every type, and is empty.
type value struct {
	doc  *document
	path string
	json *hujson.Value
}

var syntaxError = regexp.MustCompile(`^hujson: line (\d+), column \d+: (.*)`)

func (r *reader) parse(name string, data []byte) value {
	// hujson wants a line break after a comment on the last line.
	doc := &document{r, name, append(data, '\n')}
	root, err := hujson.Parse(doc.data)
	if err == nil {
		return value{doc: doc, json: &root}
	}
	if parts := syntaxError.FindStringSubmatch(err.Error()); parts != nil {
		r.fail(position(name+":"+parts[1]), "not valid JSON: %s", parts[2])
	}
	r.fail(position(name), "%v", err)
	return value{}
}

func (v value) at() position {
	if v.json == nil {
		return ""
	}
	line := 1 + bytes.Count(v.doc.data[:v.json.StartOffset], []byte("\n"))
	return position(strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", v.doc.name, line, v.path), ": "))
}

// kind is as in hujson, and 'n' for a value that is null or absent.
func (v value) kind() hujson.Kind {
	if v.json == nil {
		return 'n'
	}
	return v.json.Value.Kind()
}

func (v value) isSet() bool { return v.kind() != 'n' }

func (v value) mustBe(what string) {
	if v.isSet() && v.doc.err == nil {
		v.doc.fail(v.at(), "must be %s", what)
	}
}

// members returns an object's members. Of two with one name the last counts, as in other tools.
func (v value) members() map[string]value {
	if v.kind() != '{' {
		v.mustBe("an object")
		return nil
	}
	members := map[string]value{}
	for _, member := range v.json.Value.(*hujson.Object).Members {
		name := member.Name.Value.(hujson.Literal).String()
		members[name] = value{v.doc, strings.TrimPrefix(v.path+"."+name, "."), &member.Value}
	}
	return members
}

// each visits an object's members in the order of the file.
func (v value) each(visit func(name string, member value)) {
	members := v.members()
	byOffset := func(a, b string) int { return members[a].json.StartOffset - members[b].json.StartOffset }
	for _, name := range slices.SortedFunc(maps.Keys(members), byOffset) {
		visit(name, members[name])
	}
}

func (v value) get(name string) value { return v.members()[name] }

// list returns an array's elements, and takes any other value for a list of one.
func (v value) list() (elements []value) {
	switch v.kind() {
	case 'n':
	case '[':
		array := v.json.Value.(*hujson.Array)
		for i := range array.Elements {
			elements = append(elements, value{v.doc, v.path, &array.Elements[i]})
		}
	default:
		elements = []value{v}
	}
	return elements
}

// literal returns a string as it is written.
func (v value) literal() string {
	if v.kind() != '"' {
		v.mustBe("a string")
		return ""
	}
	text := v.json.Value.(hujson.Literal).String()
	if strings.Contains(text, "\x00") {
		v.mustBe("text without a NUL character")
	}
	return text
}

// text returns a string with its variables replaced.
func (v value) text() string {
	if !v.isSet() {
		return ""
	}
	return v.doc.substitute(v, v.literal())
}

// scalar is like text, but also takes a number or a boolean, whose quotes people often leave out.
func (v value) scalar() string {
	switch v.kind() {
	case '0', 't', 'f':
		return string(v.json.Value.(hujson.Literal))
	}
	return v.text()
}

func (v value) texts() (texts []string) {
	for _, element := range v.list() {
		texts = append(texts, element.scalar())
	}
	return texts
}

func (v value) isTrue() bool {
	if kind := v.kind(); kind != 't' && kind != 'f' {
		v.mustBe("true or false")
	}
	return v.kind() == 't'
}

// oneOf returns a string that must be among choices, or "" if it is absent.
func (v value) oneOf(choices ...string) string {
	text := v.literal()
	if !slices.Contains(choices, text) {
		v.mustBe("one of " + strings.Join(choices, ", "))
	}
	return text
}
