package devcontainer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warren-rde/warren/internal/setup"
)

// The limits, which docs/reference/devcontainer.md states.
const (
	maxFileSize  = 256 << 10
	maxFiles     = 64
	maxExpansion = 4 << 20 // of all the variables' values that are put into text
	maxLeftOut   = 64
	maxLine      = 400
	maxSidecars  = 16
	maxPorts     = 128
)

// A reader makes one pass over a checkout. It keeps the first error and then goes on with empty
// values, so that its callers check only once.
//
// Its paths are those of the user's clone, in Folder. Only those that are opened are moved to Root.
type reader struct {
	Checkout
	environ map[string]string // nil before the container exists

	err     error
	leftOut []string
	plan    setup.Plan
	links   []Link

	// workspaceFolder is as the file has it, which may be through one of links.
	workspaceFolder string
	// incomplete has the texts in which a variable had no value.
	incomplete      []string
	files, expanded int
}

func newReader(checkout Checkout) *reader {
	checkout.Folder = cmp.Or(checkout.Folder, checkout.Root)
	if checkout.Folder != "" {
		checkout.Folder = path.Clean(checkout.Folder)
	}
	return &reader{Checkout: checkout, workspaceFolder: checkout.Folder}
}

func (r *reader) within(environ []string) *reader {
	r.environ = map[string]string{}
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		r.environ[name] = text
	}
	return r
}

// A position names a setting for people, as "FILE:LINE: PROPERTY".
type position string

func (r *reader) fail(at position, format string, args ...any) {
	if r.err == nil {
		r.err = errors.New(oneLine(string(at) + ": " + fmt.Sprintf(format, args...)))
	}
}

func (r *reader) leaveOut(at position, format string, args ...any) {
	line := oneLine(string(at) + ": " + fmt.Sprintf(format, args...))
	switch {
	case slices.Contains(r.leftOut, line):
	case len(r.leftOut) < maxLeftOut-1:
		r.leftOut = append(r.leftOut, line)
	case len(r.leftOut) < maxLeftOut:
		r.leftOut = append(r.leftOut, "More settings are left out than can be listed")
	}
}

// oneLine makes text from a repository fit for a terminal.
func oneLine(text string) string {
	if len(text) > maxLine {
		// The end has the reason.
		text = text[:maxLine/2] + "..." + text[len(text)-maxLine/2:]
	}
	return strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) {
			return ' '
		}
		return c
	}, text)
}

// under returns the path of name in dir, if that is where it is. Both are absolute.
func under(dir, name string) (string, bool) {
	rel, err := filepath.Rel(dir, name)
	return rel, err == nil && filepath.IsLocal(rel)
}

func resolve(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// display returns a file's path as the repository's authors know it.
func (r *reader) display(name string) string {
	if rel, err := filepath.Rel(r.Folder, name); err == nil {
		return rel
	}
	return name
}

// locate returns where a file of the clone is on disk, without symbolic links.
func (r *reader) locate(name string) (string, fs.FileInfo, error) {
	rel, ok := under(r.Folder, name)
	if !ok {
		return "", nil, errors.New("the path leads out of the repository")
	}
	root, err := os.OpenRoot(r.Root)
	if err != nil {
		return "", nil, err
	}
	defer root.Close()
	info, err := root.Stat(rel)
	if cause := new(fs.PathError); errors.As(err, &cause) {
		return "", nil, fmt.Errorf("%s: %w", rel, cause.Err)
	}
	onDisk, err := filepath.EvalSymlinks(filepath.Join(r.Root, rel))
	return onDisk, info, err
}

// read returns a text file of the clone, in UTF-8.
func (r *reader) read(name string) ([]byte, error) {
	onDisk, info, err := r.locate(name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file", r.display(name))
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s is larger than %d KiB", r.display(name), maxFileSize>>10)
	case r.files == maxFiles:
		return nil, fmt.Errorf("more than %d files would be read; see whether they refer to each other in a circle", maxFiles)
	}
	r.files++
	data, err := os.ReadFile(onDisk)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	return data, err
}

// find returns the path of devcontainer.json, or "".
func (r *reader) find() string {
	// A file that is there but cannot be read is found too, so that the reason is reported.
	exists := func(name string) bool {
		_, _, err := r.locate(path.Join(r.Folder, name))
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
	}
	for _, name := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
		if exists(name) {
			return name
		}
	}
	dir, info, err := r.locate(path.Join(r.Folder, ".devcontainer"))
	if err != nil || !info.IsDir() {
		return ""
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.fail(".devcontainer", "%v", err)
	}
	var found []string
	for _, entry := range entries {
		if name := path.Join(".devcontainer", entry.Name(), "devcontainer.json"); entry.IsDir() && exists(name) {
			found = append(found, name)
		}
	}
	if len(found) == 1 {
		return found[0]
	}
	if len(found) > 1 {
		r.leaveOut(position(strings.Join(found, ", ")), "none of these is used; to choose one, put it at .devcontainer/devcontainer.json")
	}
	return ""
}
