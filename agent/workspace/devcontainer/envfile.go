package devcontainer

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
)

// envFile returns a file of variables. Such a file is often kept out of Git, so one that is missing
// is only left out: the user can then write it in the workspace, and rebuild.
func (r *reader) envFile(at position, name string, required bool) []byte {
	if _, inside := under(r.Folder, name); !inside {
		r.leaveOut(at, "a file of variables must be in the repository")
		return nil
	}
	data, err := r.read(name)
	switch {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		r.fail(at, "%v", err)
	case required:
		r.leaveOut(at, `%s is not in the repository; write it in the workspace, then run "warren restart --rebuild"`, r.display(name))
	}
	return data
}

// readRawEnvFile adds a file in the format of "docker run --env-file", which has no quotes or variables.
func (r *reader) readRawEnvFile(at position, name string, into *map[string]string) {
	for line := range strings.Lines(string(r.envFile(at, name, true))) {
		line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), " \t")
		if key, text, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(line, "#") {
			r.checkName(position(r.display(name)), key)
			set(into, key, text)
		}
	}
}

// readDotEnv adds a file in Compose's format, whose values may refer to outer and to earlier ones.
func (r *reader) readDotEnv(at position, name string, required bool, outer map[string]string, into *map[string]string) {
	vars, file := map[string]string{}, position(r.display(name))
	maps.Copy(vars, *into)
	lookup := func(key string) (string, bool) {
		text, found := outer[key]
		if !found {
			text, found = vars[key]
		}
		if !r.expand(file, text) {
			return "", true
		}
		return text, found
	}
	if err := dotenv.ParseWithFormat(bytes.NewReader(r.envFile(at, name, required)), string(file), vars, lookup, dotenv.DotEnv); err != nil {
		r.fail(file, "%v", errors.Unwrap(err))
	}
	for key, text := range vars {
		set(into, key, text)
	}
}
