// Package manifest reads RDEAgents and the other resources from YAML and JSON as
// people write them, and says of every mistake in which file, line and field it is.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

const (
	// maxFileSize bounds one file, or standard input.
	maxFileSize = 4 << 20
	// maxProblems bounds what is reported about one file.
	maxProblems = 100
)

// Object is a valid RDEAgent with its defaults, or one of the ResourceKinds, and where it was written.
type Object struct {
	*crds.RDEAgent
	// Properties is the spec of one of the ResourceKinds. Its RDEAgent then has only its kind and metadata.
	Properties map[string]any
	File       string

	// Suspended is an RDEAgent's spec.suspended, or nil if the manifest gives that no value.
	Suspended *bool
	// lines has the line of each field that was written, and under "" the object's.
	lines map[string]int
}

// Problem places a fault of the object at the line of the field, or of the
// nearest enclosing one that was written.
func (o Object) Problem(field, reason string) Problem {
	at := field
	for at != "" && o.lines[at] == 0 {
		at = parent(at)
	}
	return Problem{File: o.File, Line: o.lines[at], Field: field, Reason: reason}
}

func parent(field string) string {
	return field[:max(0, strings.LastIndexAny(field, ".["))]
}

// Problem is one mistake. Line and Field are zero if it has none.
type Problem struct {
	File   string
	Line   int
	Field  string
	Reason string
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if p.Field != "" {
		place += ": " + p.Field
	}
	return place + ": " + p.Reason
}

// Problems is an error with a line for each mistake.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Read returns the objects in the given files and directories, where "-" is
// stdin. Those that name no namespace are put in namespace. If anything is
// wrong it returns no objects, and Problems for all the files.
func Read(paths []string, stdin io.Reader, namespace string) ([]Object, error) {
	var objects []Object
	var problems Problems
	for _, path := range paths {
		files, err := expand(path)
		if err != nil {
			problems = append(problems, unreadable(path, err))
		}
		for _, file := range files {
			name, data, err := readFile(file, stdin)
			if err != nil {
				problems = append(problems, unreadable(name, err))
				continue
			}
			found, wrong := parse(name, data, namespace)
			objects, problems = append(objects, found...), append(problems, wrong...)
		}
	}
	problems = append(problems, duplicates(objects)...)
	if len(objects) == 0 && len(problems) == 0 {
		for _, path := range paths {
			problems = append(problems, Problem{File: displayName(path), Reason: "holds no manifests"})
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return objects, nil
}

// expand returns the manifests directly in a directory, or else the path itself.
func expand(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		// Editors keep their locks and copies in hidden files.
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if len(files) == 0 {
		return nil, errors.New("has no .yaml, .yml or .json files; subdirectories are not read")
	}
	return files, nil
}

func readFile(path string, stdin io.Reader) (name string, data []byte, err error) {
	name, source := displayName(path), stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return name, nil, err
		}
		defer file.Close()
		source = file
	}
	data, err = io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("is larger than the limit of %d MiB; split it into several files", maxFileSize>>20)
	}
	return name, data, err
}

func displayName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

func unreadable(name string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{File: name, Reason: err.Error()}
}

// duplicates refuses an object that is given twice: one of the two would be
// lost without a word.
func duplicates(objects []Object) (problems Problems) {
	first := map[string]Object{}
	for _, object := range objects {
		key := object.Namespace + "/" + object.Name
		identity := object.Kind + object.Labels[api.TeamLabel] + " " + key
		if other, seen := first[identity]; !seen {
			first[identity] = object
		} else if len(problems) < maxProblems {
			problems = append(problems, object.Problem("metadata.name",
				fmt.Sprintf("duplicate %s %s; the first is at %s:%d", object.Kind, key, other.File, other.lines[""])))
		}
	}
	return problems
}

// parse returns the valid objects in one file and the problems of the others.
func parse(file string, data []byte, namespace string) ([]Object, Problems) {
	documents, syntax := documents(data)
	d := newDecoder(false)
	var objects []Object
	for _, document := range documents {
		for _, item := range d.items(document) {
			if object, ok := d.object(item, namespace); ok {
				object.File = file
				objects = append(objects, object)
			}
		}
	}
	problems := slices.Concat(d.problems, syntax)
	for i := range problems {
		problems[i].File = file
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return objects, problems
}
