package workspaces

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/warren-rde/warren/internal/restapi"
)

const defaultMaxLength = 256

type parameter restapi.Parameter

func (p parameter) isNumber() bool { return p.Type == "integer" || p.Type == "number" }

// isFreeText reports whether its value can be something that the template's author never saw.
func (p parameter) isFreeText() bool { return p.Type == "string" && p.Enum == nil }

// checkDefinition says what is wrong with the parameter, which is at a path in its template.
func (p parameter) checkDefinition(path string) refusals {
	_, errPattern := regexp.Compile(p.Pattern)
	switch {
	case p.isNumber() && p.Enum == nil && (p.Minimum == nil || p.Maximum == nil):
		return invalid(path, "a number needs bounds: give minimum and maximum, or enum")
	case !p.isNumber() && (p.Minimum != nil || p.Maximum != nil):
		return invalid(path, "minimum and maximum are only for numbers")
	case p.Minimum != nil && p.Maximum != nil && *p.Minimum > *p.Maximum:
		return invalid(path+".minimum", "is above maximum")
	case p.Type != "string" && (p.Pattern != "" || p.MaxLength != 0):
		return invalid(path, "pattern and maxLength are only for strings")
	case errPattern != nil:
		return invalid(path+".pattern", "%v", errPattern)
	}
	for i, value := range p.Enum {
		if reason := p.checkValue(value); reason != "" {
			return invalid(fmt.Sprintf("%s.enum[%d]", path, i), "%s", reason)
		}
	}
	if reason := p.checkValue(p.Default); p.Default != nil && reason != "" {
		return invalid(path+".default", "%s", reason)
	}
	return nil
}

// checkValue says what is wrong with a value. It returns "" for a valid one.
func (p parameter) checkValue(value any) string {
	text, isText := value.(string)
	number, isNumber := value.(float64)
	_, isBool := value.(bool)
	switch limit := cmp.Or(p.MaxLength, defaultMaxLength); {
	case p.Type == "string" && !isText:
		return "must be text"
	case p.Type == "boolean" && !isBool:
		return "must be true or false"
	case p.Type == "number" && !isNumber:
		return "must be a number"
	case p.Type == "integer" && (!isNumber || number != math.Trunc(number)):
		return "must be a whole number"
	case p.Enum != nil && !slices.ContainsFunc(p.Enum, func(choice any) bool { return toJSON(choice) == toJSON(value) }):
		return "must be one of " + toJSON(p.Enum)
	case p.Minimum != nil && number < *p.Minimum:
		return "must be at least " + textOf(*p.Minimum)
	case p.Maximum != nil && number > *p.Maximum:
		return "must be at most " + textOf(*p.Maximum)
	case utf8.RuneCountInString(text) > limit:
		return fmt.Sprintf("may have at most %d characters", limit)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "must be one line of printable characters"
	case p.Pattern != "" && !matchesWhole(p.Pattern, text):
		return "must match " + p.Pattern
	}
	return ""
}

func matchesWhole(pattern, text string) bool {
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return false
	}
	expression.Longest()
	return slices.Equal(expression.FindStringIndex(text), []int{0, len(text)})
}

func textOf(value any) string {
	if number, ok := value.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// sample returns a value with which to try a template.
func (p parameter) sample() any {
	switch {
	case p.Default != nil:
		return p.Default
	case p.Enum != nil:
		return p.Enum[0]
	case p.Type == "integer":
		return math.Floor(*p.Maximum)
	case p.Type == "number":
		return *p.Maximum
	case p.Type == "boolean":
		return false
	}
	return "sample"
}

const parametersPath = "properties.parameters."

// knownValues returns the values whose parameters the template has.
func (t *template) knownValues(values map[string]any) map[string]any {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(name string, _ any) bool {
		return !slices.ContainsFunc(t.Parameters, func(p restapi.Parameter) bool { return p.Name == name })
	})
	return values
}

// resolve returns a valid value for every parameter.
func (t *template) resolve(given map[string]any) (map[string]any, error) {
	var problems refusals
	values := map[string]any{}
	for _, p := range t.Parameters {
		value, ok := given[p.Name]
		if !ok {
			value = p.Default
		}
		values[p.Name] = value
		if value == nil {
			problems = append(problems, invalid(parametersPath+p.Name, "is required")...)
		} else if reason := parameter(p).checkValue(value); reason != "" {
			problems = append(problems, invalid(parametersPath+p.Name, "%s", reason)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := values[name]; !known {
			problems = append(problems, invalid(fmt.Sprintf("%s%.63s", parametersPath, name), "the template has no such parameter; it has %s",
				cmp.Or(strings.Join(slices.Sorted(maps.Keys(values)), ", "), "none"))...)
		}
	}
	return values, problems.orNil()
}
