package devcontainer

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const labelName = "the image's label devcontainer.metadata"

// readLabel returns the label's entries, of which there is one for each feature and each file that went into the image.
func (r *reader) readLabel(metadata string) []value {
	if strings.TrimSpace(metadata) == "" {
		return nil
	}
	if len(metadata) > maxFileSize {
		r.fail(labelName, "is larger than %d KiB", maxFileSize>>10)
		return nil
	}
	entries := r.parse(labelName, []byte(metadata)).list()
	for _, entry := range entries {
		for _, name := range []string{"privileged", "capAdd", "securityOpt", "mounts", "hostRequirements"} {
			if v := entry.get(name); len(v.list()) > 0 && v.kind() != 'f' {
				r.leaveOut(position(name+" of "+origin(entry)), "the container is made before its image's label is read; repeat this in devcontainer.json")
			}
		}
	}
	return entries
}

// origin names an entry of the label.
func origin(entry value) string { return oneLine(cmp.Or(entry.get("id").literal(), "the image")) }

// readInside merges entries by the specification's rules. The file is the last of them.
func (r *reader) readInside(entries ...value) *Container {
	c := &Container{
		File: r.plan.File, Folder: r.followLinks(r.workspaceFolder), Links: r.links,
		EnvProbe: "loginInteractiveShell", WaitFor: "updateContentCommand",
	}
	var containerUser string
	var ports portSettings
	remoteEnv := map[string]value{}
	for _, entry := range entries {
		if !entry.isSet() {
			continue
		}
		step := func(steps *[]Step, name string, v value) {
			if entry.doc.name == labelName {
				name += " of " + origin(entry)
			}
			if commands := readCommands(v); len(commands) > 0 {
				*steps = append(*steps, Step{name, commands})
			}
		}
		entry.each(func(name string, v value) {
			switch name {
			case "remoteUser":
				c.User = cmp.Or(v.text(), c.User)
			case "containerUser":
				containerUser = cmp.Or(v.text(), containerUser)
			case "containerEnv":
				r.eachVariable(v, func(name string, v value) {
					if v.isSet() {
						set(&c.Env, name, v.scalar())
					}
				})
			case "remoteEnv":
				r.eachVariable(v, func(name string, v value) { remoteEnv[name] = v })
			case "userEnvProbe":
				c.EnvProbe = cmp.Or(v.oneOf("none", "interactiveShell", "loginShell", "loginInteractiveShell"), c.EnvProbe)
			case "entrypoint":
				if command := v.text(); command != "" && entry.doc.name == labelName {
					c.Entrypoints = append(c.Entrypoints, command)
				}
			case "onCreateCommand":
				step(&c.OnCreate, name, v)
			case "updateContentCommand":
				step(&c.UpdateContent, name, v)
			case "postCreateCommand":
				step(&c.PostCreate, name, v)
			case "postStartCommand":
				step(&c.PostStart, name, v)
			case "postAttachCommand":
				step(&c.PostAttach, name, v)
			case "waitFor":
				c.WaitFor = cmp.Or(v.oneOf("initializeCommand", "onCreateCommand", "updateContentCommand",
					"postCreateCommand", "postStartCommand", "postAttachCommand"), c.WaitFor)
			case "forwardPorts", "appPort":
				ports.forward(v)
			case "portsAttributes":
				v.each(ports.describe)
			case "otherPortsAttributes":
				ports.describeOthers(v)
			}
		})
	}
	c.User = cmp.Or(c.User, r.plan.User, containerUser)
	c.Ports = ports.attributes()

	// ${containerEnv:NAME} in remoteEnv also sees what containerEnv has set.
	if r.environ != nil {
		maps.Copy(r.environ, c.Env)
	}
	for _, name := range slices.Sorted(maps.Keys(remoteEnv)) {
		if v := remoteEnv[name]; v.isSet() {
			set(&c.Env, name, v.scalar())
		} else {
			delete(c.Env, name)
			c.Unset = append(c.Unset, name)
		}
	}
	c.LeftOut = r.leftOut
	return c
}

func readCommands(v value) (commands []Command) {
	add := func(name string, v value) {
		var args []string
		switch v.kind() {
		case '[':
			args = v.texts()
		case '"':
			if line := v.text(); strings.TrimSpace(line) != "" {
				args = []string{"/bin/sh", "-c", line}
			}
		default:
			v.mustBe("a command, as a string or an array of strings")
		}
		if len(args) > 0 {
			commands = append(commands, Command{oneLine(name), args})
		}
	}
	if v.kind() == '{' {
		v.each(add)
	} else {
		add("", v)
	}
	return commands
}
