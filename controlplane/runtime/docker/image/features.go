package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime/docker/internal/helper"
	"github.com/warren-rde/warren/crds"
)

// The dev container CLI fetches features, orders them and writes a Dockerfile. It unpacks
// strangers' archives, so it runs in a container under the workload's limits, and sees only this
// machine's programs. Its "docker" only notes what to build, and Warren then builds that.
const (
	featuresDir = "/tmp/features"
	// baseName stands for the image that the features are added to.
	baseName = ownRegistry + "/base:latest"
	// contentStage is the image in which the CLI puts the features' files, by a build of its own.
	contentStage = "dev_container_feature_content_temp"

	dockerScript = `#!/bin/sh
cd ` + featuresDir + `
case $1 in
-v) echo "Docker version 20.10.0" ;;
inspect) cat image.json ;;
build) printf '%s\n' "$@" >build-arguments ;;
*) exit 1 ;;
esac
`
)

// BuildsFeatures reports whether the dev container CLI, and Node.js to run it, are on PATH.
func BuildsFeatures() bool {
	_, _, err := findCLI()
	return err == nil
}

// buildable returns a build without its features if those cannot be built, or nil if nothing is left of it.
func buildable(build *crds.Build) *crds.Build {
	if build == nil || len(build.Features) == 0 || BuildsFeatures() {
		return build
	} else if build.Dockerfile == "" {
		return nil
	}
	plain := *build
	plain.Features = nil
	return &plain
}

func findCLI() (node, script string, _ error) {
	find := func(program string) (path string, err error) {
		if path, err = exec.LookPath(program); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		return path, err
	}
	node, errNode := find("node")
	script, errScript := find("devcontainer")
	if errNode != nil || errScript != nil || filepath.Base(script) != "devcontainer.js" {
		return "", "", refusal{errors.New(`features need the dev container CLI on the server's PATH; install it with "npm install -g @devcontainers/cli"`)}
	}
	return node, script, nil
}

// cliMounts has the system's programs and libraries, Node.js with its own, and the CLI's package.
func cliMounts(node, script string) (mounts []mount.Mount) {
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", node, filepath.Join(node, "../../lib"), filepath.Dir(script)} {
		covered := slices.ContainsFunc(mounts, func(m mount.Mount) bool { return strings.HasPrefix(path+"/", m.Target+"/") })
		if source, err := filepath.EvalSymlinks(path); err == nil && !covered {
			mounts = append(mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: path, ReadOnly: true})
		}
	}
	return mounts
}

// addFeatures builds the features on top of an image. What they ask of a container, such as
// privileges and mounts, stays in the image's label, where nothing grants it.
func (b *builder) addFeatures(ctx context.Context, base Image, tag string) (Image, error) {
	node, script, err := findCLI()
	if err != nil {
		return Image{}, err
	}
	input, err := b.featuresInput(base)
	if err != nil {
		return Image{}, err
	}
	b.out.setProgress("Fetching the features")
	sandbox := b.request.Sandbox
	cli, err := helper.Create(ctx, b.config.Engine, helper.Spec{
		Network: sandbox.Network, Job: "features", Image: sandbox.Image, Labels: sandbox.Labels,
		Command: []string{node, script, "build", "--workspace-folder", featuresDir, "--docker-path", featuresDir + "/docker", "--buildkit", "never"},
		Env:     []string{"PATH=/usr/bin:/bin", "HOME=/tmp", "NODE_EXTRA_CA_CERTS=" + caBundle},
		Host: container.HostConfig{
			NetworkMode: container.NetworkMode("container:" + b.network.Router.ID), Resources: cliResources(b.request.Resources),
			Mounts: cliMounts(node, script), SecurityOpt: []string{"label=disable"},
			// Node.js may be in a home directory, and archives name their files' owners.
			CapAdd: []string{"CHOWN", "DAC_OVERRIDE", "FOWNER"},
		},
	})
	if err != nil {
		return Image{}, err
	}
	defer cli.Remove(ctx)
	if _, err := b.config.Engine.CopyToContainer(ctx, cli.ID, client.CopyToContainerOptions{DestinationPath: "/", Content: input}); err != nil {
		return Image{}, err
	}
	if err := cli.Start(ctx); err != nil {
		return Image{}, err
	}
	if err = cli.Wait(ctx); err != nil {
		_ = cli.CopyOutput(ctx, b.out, "100")
		return Image{}, refusal{fmt.Errorf("fetching the features: %w", err)}
	}

	r, err := featuresRecipe(ctx, containerFiles{b.config.Engine, cli.ID})
	if err != nil {
		return Image{}, fmt.Errorf("reading what the dev container CLI wrote: %w", err)
	}
	r.tag, r.known = tag, map[string]Image{baseName: base}
	return b.follow(ctx, r)
}

// cliResources keeps the limits, and leaves out any devices.
func cliResources(r container.Resources) container.Resources {
	return container.Resources{Memory: r.Memory, MemorySwap: r.MemorySwap, NanoCPUs: r.NanoCPUs, CPUQuota: r.CPUQuota, CPUPeriod: r.CPUPeriod, PidsLimit: r.PidsLimit}
}

// featuresInput returns an archive of the files that the CLI needs.
func (b *builder) featuresInput(base Image) (*bytes.Buffer, error) {
	features := map[string]json.RawMessage{}
	for reference, options := range b.request.Build.Features {
		if options == "" {
			options = "{}"
		}
		if strings.HasPrefix(reference, ".") || strings.HasPrefix(reference, "/") {
			return nil, refusal{fmt.Errorf("the feature %s is in the repository; publish it to a registry", reference)}
		} else if !json.Valid([]byte(options)) {
			return nil, refusal{fmt.Errorf("the options of the feature %s are not JSON", reference)}
		}
		features[reference] = json.RawMessage(options)
	}
	config, errConfig := json.Marshal(struct {
		Image    string                     `json:"image"`
		User     string                     `json:"containerUser,omitempty"`
		Features map[string]json.RawMessage `json:"features"`
	}{baseName, b.request.User, features})
	inspection, errInspection := json.Marshal([]map[string]any{{"Id": base.ID, "Os": "linux", "Architecture": runtime.GOARCH, "Config": base.Config}})

	var input bytes.Buffer
	archive, dir := tar.NewWriter(&input), featuresDir[1:]
	return &input, errors.Join(errConfig, errInspection,
		archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir + "/", Mode: 0o755}),
		addText(archive, "etc/passwd", 0o644, "root:x:0:0::/tmp:/bin/sh\n"), // The CLI asks for its user's name.
		addText(archive, dir+"/.devcontainer.json", 0o644, string(config)),
		addText(archive, dir+"/image.json", 0o644, string(inspection)),
		addText(archive, dir+"/docker", 0o755, dockerScript),
		archive.Close())
}

// featuresRecipe reads the CLI's last "docker build". Its Dockerfile is checked like any other.
func featuresRecipe(ctx context.Context, files containerFiles) (recipe, error) {
	text, err := files.read(ctx, featuresDir+"/build-arguments")
	if err != nil {
		return recipe{}, err
	}
	r, words, dockerfile := recipe{files: files, args: map[string]string{}}, strings.Split(text, "\n"), ""
	for n, word := range words[1:] {
		switch words[n] {
		case "--build-arg":
			name, value, _ := strings.Cut(word, "=")
			r.args[name] = value
		case "--target":
			r.target = word
		case "-f":
			dockerfile, r.dir = word, filepath.Dir(word)
		}
	}
	if dockerfile == "" {
		return recipe{}, fmt.Errorf("the Dockerfile: %w", os.ErrNotExist)
	}
	text, err = files.read(ctx, dockerfile)
	r.dockerfile = strings.Replace(text, "\nFROM ", "\nFROM scratch AS "+contentStage+"\nCOPY . /tmp/build-features/\nFROM ", 1)
	return r, err
}
