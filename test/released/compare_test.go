package released

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

// missing describes each value of the decoded JSON in want that got lacks or has
// changed, unless ignore matches its path. Objects may have gained fields.
func missing(path string, want, got any, ignore *regexp.Regexp) (problems []string) {
	if ignore.MatchString(path) {
		return nil
	}
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(want)) {
				problems = append(problems, missing(path+"."+key, want[key], got[key], ignore)...)
			}
			return problems
		}
	case []any:
		got, ok := got.([]any)
		// Conditions may have gained types.
		if ok && (len(got) == len(want) || strings.HasSuffix(path, ".conditions")) {
			for i, item := range want {
				label, counterpart := findItem(path, item, i, got)
				problems = append(problems, missing(path+"["+label+"]", item, counterpart, ignore)...)
			}
			return problems
		}
	default:
		if want == got {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s was %.400s, and is now %.400s", path, must.Value(json.Marshal(want)), must.Value(json.Marshal(got)))}
}

// findItem returns what corresponds to the item at an index of an earlier list.
// Conditions and pages of resources have no order, and all other lists have.
func findItem(path string, item any, index int, list []any) (label string, counterpart any) {
	key := "id"
	if strings.HasSuffix(path, ".conditions") {
		key = "type"
	}
	object, _ := item.(map[string]any)
	label, ok := object[key].(string)
	if !ok || key == "id" && path != ".value" {
		return fmt.Sprint(index), list[index]
	}
	for _, candidate := range list {
		if other, _ := candidate.(map[string]any); other[key] == label {
			return label, candidate
		}
	}
	return label, nil
}

func TestMissing(t *testing.T) {
	for _, test := range []struct {
		want, got string
		problems  int
	}{
		{`{"a": 1}`, `{"a": 1, "b": 2}`, 0},
		{`{"a": 1, "b": {"c": false}}`, `{"a": "1", "b": {}}`, 2},
		{`{"a": {}}`, `{}`, 1},
		{`{"ignored": 1}`, `{}`, 0},
		{`{"a": [1, 2]}`, `{"a": [2, 1]}`, 2},
		{`{"a": [1]}`, `{"a": [1, 2]}`, 1},
		{`{"value": [{"id": "a"}, {"id": "b"}]}`, `{"value": [{"id": "b"}, {"id": "a"}]}`, 0},
		{`{"value": [{"id": "a"}]}`, `{"value": [{"id": "b"}]}`, 1},
		{`{"conditions": [{"type": "A"}]}`, `{"conditions": [{"type": "B"}, {"type": "A"}]}`, 0},
		{`{"conditions": [{"type": "A"}]}`, `{"conditions": []}`, 1},
	} {
		var want, got any
		must.Do(t, json.Unmarshal([]byte(test.want), &want))
		must.Do(t, json.Unmarshal([]byte(test.got), &got))
		if problems := missing("", want, got, regexp.MustCompile(`ignored`)); len(problems) != test.problems {
			t.Errorf("from %s to %s: got %q, want %d problems", test.want, test.got, problems, test.problems)
		}
	}
}
