package devcontainer

import (
	"cmp"
	"encoding/json"
	"math"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/go-units"

	"github.com/warren-rde/warren/internal/setup"
)

const (
	notForEditors = "Warren installs no editor's extensions or settings"
	notSupported  = "Warren does not support this"
)

// neverDone has the reason for each property that is always left out.
var neverDone = map[string]string{
	"initializeCommand":           "nothing of a repository runs on the host",
	"customizations":              notForEditors,
	"extensions":                  notForEditors,
	"settings":                    notForEditors,
	"overrideFeatureInstallOrder": "features are installed in their default order",
	"shutdownAction":              "the template says when a workspace sleeps",
	"secrets":                     `give a workspace its secrets with "warren create --secret NAME"`,
}

// readFile finds devcontainer.json, fills r.plan from it, and returns it.
func (r *reader) readFile() value {
	if r.Root == "" {
		return value{}
	}
	if r.plan.File = r.find(); r.plan.File == "" {
		return value{}
	}
	name := path.Join(r.Folder, r.plan.File)
	data, err := r.read(name)
	if err != nil {
		r.fail(position(r.plan.File), "%v", err)
		return value{}
	}
	file, dir := r.parse(r.plan.File, data), path.Dir(name)
	if file.kind() != '{' {
		r.fail(file.at(), "must be an object")
		return value{}
	}

	// These come first, because they decide what ${containerWorkspaceFolder} is.
	if folder := file.get("workspaceFolder").text(); folder != "" {
		r.workspaceFolder = resolve(r.Folder, folder)
	}
	var mounts []mount
	composed := file.get("dockerComposeFile").isSet()
	if composed {
		mounts = r.readCompose(file, dir)
	} else {
		r.readWorkspaceMount(file.get("workspaceMount"))
		r.readImage(file, dir)
	}

	file.each(func(name string, v value) {
		switch name {
		case "image", "build", "dockerFile", "context", "workspaceMount":
			if composed {
				r.leaveOut(v.at(), "the Compose file decides this")
			}
		case "service", "runServices":
			if !composed {
				r.leaveOut(v.at(), "there is no dockerComposeFile")
			}
		case "features":
			v.each(r.readFeature)
		case "containerUser":
			r.plan.User = cmp.Or(v.text(), r.plan.User)
		case "containerEnv":
			r.eachVariable(v, func(name string, v value) {
				// One that builds on the image's variables has to wait for the container.
				if text := v.scalar(); v.isSet() && !strings.Contains(text, "${containerEnv:") {
					set(&r.plan.Env, name, text)
				}
			})
		case "hostRequirements":
			v.each(r.readRequirement)
		case "privileged":
			r.plan.Privileges.Privileged = v.isTrue() || r.plan.Privileges.Privileged
		case "capAdd":
			r.addCapabilities(v.texts()...)
		case "securityOpt":
			r.addSecurityOptions(v.at(), v.texts()...)
		case "mounts":
			for _, element := range v.list() {
				mounts = append(mounts, r.readMount(element))
			}
		case "runArgs":
			mounts = append(mounts, r.readRunArgs(v)...)
		case "overrideCommand":
			if v.isSet() && !v.isTrue() {
				r.leaveOut(v.at(), "the image's own command is not run; start it in postStartCommand")
			}
		case "dockerComposeFile", "workspaceFolder":
			// Read above.
		case "remoteUser", "remoteEnv", "userEnvProbe", "forwardPorts", "appPort", "portsAttributes", "otherPortsAttributes",
			"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand", "waitFor":
			// Read by readInside.
		case "$schema", "name", "init", "updateRemoteUserUID":
			// warren-workspace reaps processes anyway, and no file is shared with a user of the host.
		default:
			if v.isSet() {
				r.leaveOut(v.at(), "%s", cmp.Or(neverDone[name], "Warren does not know this property"))
			}
		}
	})
	r.addMounts(mounts)
	r.plan.Folder = r.followLinks(r.workspaceFolder)
	return file
}

func (r *reader) readImage(file value, dir string) {
	build, image := file.get("build"), file.get("image")
	// Older files have dockerFile and context at the top.
	dockerfile := cmp.Or(build.get("dockerfile"), build.get("dockerFile"), file.get("dockerFile"))
	context := cmp.Or(build.get("context"), file.get("context"))
	if !dockerfile.isSet() {
		if build.isSet() {
			r.fail(build.at(), "needs a dockerfile")
		}
		if image.isSet() {
			r.plan.Image = r.checkImage(image.at(), image.text())
		}
		return
	}
	if image.isSet() {
		r.leaveOut(image.at(), "the Dockerfile is built instead")
	}
	r.plan.Build = &setup.Build{
		Dockerfile: r.buildPath(dockerfile.at(), resolve(dir, dockerfile.text()), false),
		Context:    r.buildPath(context.at(), resolve(dir, context.text()), true),
	}
	build.each(func(name string, v value) {
		switch name {
		case "dockerfile", "dockerFile", "context":
		case "target":
			r.plan.Build.Target = v.text()
		case "args":
			r.eachVariable(v, func(name string, v value) { set(&r.plan.Build.Args, name, v.scalar()) })
		default:
			r.leaveOut(v.at(), notSupported)
		}
	})
}

func (r *reader) checkImage(at position, image string) string {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		r.fail(at, "%q is not the name of an image", image)
	}
	return image
}

// buildPath returns the place under Root of a Dockerfile or a context.
func (r *reader) buildPath(at position, name string, isDir bool) string {
	onDisk, info, err := r.locate(name)
	switch {
	case err != nil:
		r.fail(at, "%v", err)
	case isDir && !info.IsDir():
		r.fail(at, "%s is not a directory", r.display(name))
	case !isDir && !info.Mode().IsRegular():
		r.fail(at, "%s is not a file", r.display(name))
	}
	// Root itself may be reached through a symbolic link.
	root, _ := filepath.EvalSymlinks(r.Root)
	rel, _ := under(root, onDisk)
	return path.Join(r.Root, rel)
}

func (r *reader) readFeature(name string, v value) {
	options := map[string]any{}
	switch v.kind() {
	case 'f':
		return
	case 't':
	case '"':
		options["version"] = v.text()
	default:
		v.each(func(name string, option value) {
			if kind := option.kind(); kind == 't' || kind == 'f' {
				options[name] = option.isTrue()
			} else if option.isSet() {
				options[name] = option.scalar()
			}
		})
	}
	// A path or a URL would be opened by the program that builds, which is outside the workspace.
	if _, err := reference.Parse(strings.ToLower(name)); err != nil {
		r.leaveOut(v.at(), "only a feature from a registry can be installed")
		return
	}
	data, _ := json.Marshal(options) // It has only strings and booleans.
	set(&r.plan.Features, name, string(data))
}

func (r *reader) readRequirement(name string, v value) {
	size := func() int64 {
		bytes, err := units.RAMInBytes(v.scalar())
		if err != nil || bytes < 0 || bytes > units.PiB {
			v.mustBe(`a size such as "4gb"`)
			return 0
		}
		return bytes
	}
	switch needs := &r.plan.Needs; name {
	case "cpus":
		cpus, err := strconv.ParseFloat(v.scalar(), 64)
		if err != nil || !(cpus >= 0 && cpus <= math.MaxUint16) {
			v.mustBe("a number of processors")
			return
		}
		needs.CPUs = int64(math.Ceil(cpus))
	case "memory":
		needs.Memory = size()
	case "storage":
		needs.Storage = size()
	case "gpu":
		if v.kind() == '"' {
			v.oneOf("optional")
		} else {
			needs.GPU = v.kind() == '{' || v.isTrue()
		}
	default:
		r.leaveOut(v.at(), notSupported)
	}
}
