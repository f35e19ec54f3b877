// Package devcontainer reads a checkout's devcontainer.json, and the Compose files that it names.
//
// Inspect returns what only the control plane can carry out, and Load what is done inside the
// container. Neither runs anything, reads a file outside the checkout, or sees the environment of
// this process. docs/reference/devcontainer.md says what becomes of each property.
package devcontainer

import (
	"encoding/json"
	"fmt"

	"github.com/warren-rde/warren/internal/setup"
)

// A Checkout is a repository's files.
type Checkout struct {
	// Root is the absolute path of the files. If it is empty, there is no repository.
	Root string
	// Folder is where the user's clone is or will be. It differs from Root, which is its default,
	// only for a checkout that is made to be inspected.
	Folder string
	// ID is the same for the life of the workspace, and ${devcontainerId} is derived from it.
	ID string
}

// A Container is what is done inside the container, with every variable replaced.
type Container struct {
	// File is the path in the repository of the file that was read. It is empty if there is none.
	File string
	// User is remoteUser, or else containerUser, as NAME, UID or either with :GROUP. It may be empty.
	User string
	// Env has containerEnv and remoteEnv. Unset names the variables that remoteEnv sets to null.
	Env   map[string]string
	Unset []string
	// EnvProbe is userEnvProbe: none, interactiveShell, loginShell or loginInteractiveShell.
	EnvProbe string
	// Folder is where shells and commands start. It need not exist, and is empty without a repository.
	Folder string
	// Links stand in for the mounts by which the file expects to find the clone at other paths.
	Links []Link

	// Entrypoints are the features' shell commands, which the container's own user runs at each start.
	Entrypoints []string
	// The steps of each stage run in order, and a failure ends all that follow it.
	OnCreate, UpdateContent, PostCreate, PostStart, PostAttach []Step
	// WaitFor names the last stage that ends before the container counts as ready, such as "updateContentCommand".
	WaitFor string

	Ports []setup.PortAttribute
	// LeftOut has a line for each setting of the file or the label that is never carried out.
	LeftOut []string
}

// A Link is a symbolic link to make at Path, which leads to Target in the clone.
type Link struct{ Path, Target string }

// A Step is one lifecycle property of the file or of the image's label.
type Step struct {
	// Name is for the log, such as "postCreateCommand" or "postCreateCommand of the image".
	Name string
	// Commands run at the same time, and all must succeed.
	Commands []Command
}

// A Command is a program and its arguments. One that was written as a string begins with /bin/sh -c.
type Command struct {
	// Name is the command's key, if the property is an object.
	Name string
	Args []string
}

// Inspect returns what the checkout's file asks of the control plane. Without a file, that is nothing.
func Inspect(checkout Checkout) (setup.Plan, error) {
	r := newReader(checkout)
	file := r.readFile()
	r.readInside(file) // So that its mistakes show before anything is pulled or built.
	if r.err != nil {
		return setup.Plan{}, r.err
	}
	r.plan.LeftOut = r.leftOut
	// The caller adds Rebuild.
	if data, _ := json.Marshal(r.plan); len(data) > setup.MaxPlan-1024 {
		return setup.Plan{}, fmt.Errorf("%s: its variables, commands and other settings exceed %d KiB", r.plan.File, setup.MaxPlan>>10-1)
	}
	return r.plan, nil
}

// Load merges the checkout's file into metadata, which is the image's label devcontainer.metadata.
// environ is the container's environment. If the file has a mistake, Load returns the label's
// settings together with the error, so that the user can still get in and correct it.
func Load(checkout Checkout, metadata string, environ []string) (*Container, error) {
	// A label is not the user's to correct, so a broken one must not keep the file from working.
	labelOnly := newReader(checkout).within(environ)
	fallback := labelOnly.readInside(labelOnly.readLabel(metadata)...)
	var broken []string
	if labelOnly.err != nil {
		broken, metadata = []string{labelOnly.err.Error() + "; the whole label is left out"}, ""
		fallback = newReader(checkout).readInside()
		fallback.LeftOut = broken
	}

	r := newReader(checkout).within(environ)
	file := r.readFile()
	container := r.readInside(append(r.readLabel(metadata), file)...)
	if r.err != nil {
		return fallback, r.err
	}
	container.LeftOut = append(container.LeftOut, broken...)
	return container, nil
}
