package setup

import (
	"cmp"
	"path"
	"strings"
)

// CloneDir returns where Repo is cloned. Without a repository it returns the directory that is meant for clones.
func (c Config) CloneDir() string {
	directory := cmp.Or(c.Directory, DefaultDirectory)
	if c.Repo == "" {
		return directory
	}
	name := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(c.Repo, "/"), ".git"), "/")
	// Names that start with a dot are kept for the home directory and Warren's own files.
	name = strings.TrimLeft(name[strings.LastIndexAny(name, "/:")+1:], ".")
	return path.Join(directory, cmp.Or(name, "repo"))
}
