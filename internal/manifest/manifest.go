// Package manifest reads RDEAgents and other resources from YAML and JSON files,
// and reports the file, line and field of every mistake.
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

	"github.com/warren-rde/warren/internal/restapi"
)

const (
	// maxFileSize bounds one file, or standard input.
	maxFileSize = 4 << 20
	// maxProblems bounds what is reported about one file.
	maxProblems = 100
)

// A Problem is one mistake. Line and Field are zero if they do not apply.
type Problem struct {
	File   string
	Line   int
	Field  string
	Reason string
}

func (p Problem) String() string {
	location := p.File
	if p.Line > 0 {
		location += fmt.Sprintf(":%d", p.Line)
	}
	if p.Field != "" {
		location += ": " + p.Field
	}
	return location + ": " + p.Reason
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

// Read returns the objects in the given files and directories, where "-" is stdin.
// Objects that name no namespace are put in namespace. If anything is wrong, Read
// returns no objects, and the Problems of all the files.
func Read(paths []string, stdin io.Reader, namespace string) ([]Object, error) {
	var objects []Object
	var problems Problems
	for _, path := range paths {
		files, err := listFiles(path)
		if err != nil {
			problems = append(problems, unreadable(path, err))
		}
		for _, file := range files {
			data, err := readFile(file, stdin)
			if err != nil {
				problems = append(problems, unreadable(file, err))
				continue
			}
			fileObjects, fileProblems := decodeFile(displayName(file), data, namespace)
			objects, problems = append(objects, fileObjects...), append(problems, fileProblems...)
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

// listFiles returns the manifests directly in a directory, or else the path itself.
func listFiles(path string) ([]string, error) {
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

func readFile(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if len(data) > maxFileSize {
		err = fmt.Errorf("is larger than the limit of %d MiB; split it into several files", maxFileSize>>20)
	}
	return data, err
}

func displayName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

func unreadable(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{File: displayName(path), Reason: err.Error()}
}

// duplicates reports objects that are given twice, because one of the two would be silently lost.
func duplicates(objects []Object) (problems Problems) {
	first := map[string]Object{}
	for _, object := range objects {
		key := object.Namespace + "/" + object.Name
		identity := object.Kind + object.Labels[restapi.TeamLabel] + " " + key
		if other, seen := first[identity]; !seen {
			first[identity] = object
		} else if len(problems) < maxProblems {
			problems = append(problems, object.Problem("metadata.name",
				fmt.Sprintf("duplicate %s %s; the first is at %s:%d", object.Kind, key, other.file, other.lines[""])))
		}
	}
	return problems
}

// decodeFile returns the valid objects in one file and the problems of the others.
func decodeFile(file string, data []byte, namespace string) ([]Object, Problems) {
	documents, syntax := parseDocuments(data)
	d := newDecoder(false)
	var objects []Object
	for _, document := range documents {
		for _, item := range d.items(document) {
			if object, ok := d.object(item, namespace); ok {
				object.file = file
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
