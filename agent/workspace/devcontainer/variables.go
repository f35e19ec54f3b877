package devcontainer

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"path"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\{[^{}]*\}`)

// substitute replaces the specification's variables. It leaves others, such as ${HOME}, to a shell.
func (r *reader) substitute(v value, text string) string {
	complete := true
	text = variable.ReplaceAllStringFunc(text, func(reference string) string {
		kind, argument, hasArgument := strings.Cut(reference[2:len(reference)-1], ":")
		name, fallback, hasFallback := strings.Cut(argument, ":")
		result := reference
		switch {
		case hasArgument && (kind == "localEnv" || kind == "env"):
			if result = fallback; !hasFallback {
				complete = false
				r.leaveOut(position(v.doc.name), "%s is empty, as a repository cannot read the host's variables", reference)
			}
		case hasArgument && kind == "containerEnv" && r.environ != nil:
			var found bool
			if result, found = r.environ[name]; !found {
				result = fallback
			}
		case hasArgument:
		case kind == "localWorkspaceFolder":
			result = r.Folder
		case kind == "localWorkspaceFolderBasename":
			result = path.Base(r.Folder)
		case kind == "containerWorkspaceFolder":
			result = r.followLinks(r.workspaceFolder)
		case kind == "containerWorkspaceFolderBasename":
			result = path.Base(r.workspaceFolder)
		case kind == "devcontainerId":
			// The specification's form: a SHA-256 in 52 digits of base 32.
			sum := sha256.Sum256([]byte(r.ID))
			result = fmt.Sprintf("%052s", new(big.Int).SetBytes(sum[:]).Text(32))
		}
		if !r.expand(position(v.doc.name), result) {
			return ""
		}
		return result
	})
	if !complete {
		r.incomplete = append(r.incomplete, text)
	}
	return text
}

// expand reports whether there is room for one more use of a variable's value.
func (r *reader) expand(at position, text string) bool {
	if r.expanded += len(text); r.expanded > maxExpansion {
		r.fail(at, "its variables expand to more than %d MiB", maxExpansion>>20)
	}
	return r.expanded <= maxExpansion
}

func (r *reader) checkName(at position, name string) {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		r.fail(at, "%q cannot be the name of a variable", name)
	}
}

// eachVariable visits the members of containerEnv, remoteEnv or build.args.
func (r *reader) eachVariable(object value, visit func(name string, v value)) {
	at := object.at()
	object.each(func(name string, v value) {
		r.checkName(at, name)
		visit(name, v)
	})
}

// set adds to a map that may be nil.
func set(m *map[string]string, name, text string) {
	if *m == nil {
		*m = map[string]string{}
	}
	(*m)[name] = text
}
