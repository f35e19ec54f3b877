package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxQuoted bounds how much of the input a message repeats.
const maxQuoted = 80

func clip(text string) string {
	if len(text) > maxQuoted {
		return strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return text
}

func quote(text string) string { return strconv.Quote(clip(text)) }

// describe names a node's value for an error message.
func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Kind == yaml.MappingNode:
		return "an object"
	case node.Tag == "!!int" || node.Tag == "!!float" || node.Tag == "!!bool":
		return clip(node.Value)
	}
	return quote(node.Value)
}

// closest returns the known name that word is most likely a misspelling of, or "".
func closest(word string, known []string) string {
	word = strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(clip(word)))
	best, limit := "", 1+min(2, len(word)/3)
	for _, name := range known {
		if d := editDistance(word, strings.ToLower(name)); d < limit {
			best, limit = name, d
		}
	}
	return best
}

// editDistance counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
