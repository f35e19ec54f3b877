package devcontainer

import (
	"slices"
	"strconv"
	"strings"
)

func (r *reader) addCapabilities(names ...string) {
	for _, name := range names {
		name = strings.TrimPrefix(strings.ToUpper(name), "CAP_")
		if added := &r.plan.Privileges.Capabilities; !slices.Contains(*added, name) {
			*added = append(*added, name)
		}
	}
}

func (r *reader) addSecurityOptions(at position, options ...string) {
	for _, option := range options {
		if option == "seccomp=unconfined" || option == "seccomp:unconfined" {
			r.plan.Privileges.Unconfined = true
		} else {
			r.leaveOut(at, "%s: %s", option, notSupported)
		}
	}
}

// readRunArgs reads those options of "docker run" that have a place in a Plan, and returns the mounts among them.
func (r *reader) readRunArgs(runArgs value) (mounts []mount) {
	elements, args := runArgs.list(), runArgs.texts()
	for i := 0; i < len(args) && r.err == nil; i++ {
		at, written := elements[i].at(), args[i]
		option, argument, hasArgument := strings.Cut(written, "=")
		// The list has no operands, so what follows an option and is none must be its argument.
		if !hasArgument && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
			argument, written = args[i], written+" "+args[i]
		}
		switch option {
		case "--init":
		case "--privileged":
			if on, _ := strconv.ParseBool(argument); on || argument == "" {
				r.plan.Privileges.Privileged = true
			}
		case "--cap-add":
			r.addCapabilities(argument)
		case "--security-opt":
			r.addSecurityOptions(at, argument)
		case "--mount":
			mounts = append(mounts, r.parseMount(at, argument))
		case "-v", "--volume":
			mounts = append(mounts, r.parseVolume(at, argument))
		case "-u", "--user":
			r.plan.User = argument
		case "-e", "--env":
			if name, text, ok := strings.Cut(argument, "="); ok {
				r.checkName(at, name)
				set(&r.plan.Env, name, text)
			} else {
				r.leaveOut(at, "%s: a repository cannot read the host's variables", written)
			}
		case "--env-file":
			r.readRawEnvFile(at, resolve(r.Folder, argument), &r.plan.Env)
		default:
			r.leaveOut(at, "%s: %s", written, notSupported)
		}
	}
	return mounts
}
