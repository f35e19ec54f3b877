package docker

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// variables are those of a container's env. As on Kubernetes, the image's own are not among them.
type variables map[string]string

// expand replaces $(NAME) with a variable's value, and $$ with $. An unknown name stays as it is.
func (v variables) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := v[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

func (v variables) expandAll(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, v.expand(word))
	}
	return expanded
}

// maxVariable is the longest variable or argument that Linux passes to a program.
const maxVariable = 128 << 10

// newVariables expands each value with the variables before it. It returns the name of the first
// that is too long, which also keeps a chain of references from doubling without end.
func newVariables(env []corev1.EnvVar) (_ variables, tooLong string) {
	v := variables{}
	for _, variable := range env {
		if !v.fits(variable.Value) {
			return nil, variable.Name
		}
		v[variable.Name] = v.expand(variable.Value)
	}
	return v, ""
}

// fits reports, without expanding text, whether the result would be within maxVariable.
func (v variables) fits(text string) bool {
	size := len(text)
	for _, match := range reference.FindAllString(text, -1) {
		size += len(v.expand(match)) - len(match)
		if size > maxVariable+len(text) {
			return false
		}
	}
	return size <= maxVariable
}
