package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/build"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"github.com/moby/patternmatcher"

	"github.com/warren-rde/warren/controlplane/allowlist"
	"github.com/warren-rde/warren/controlplane/runtime/docker/internal/helper"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
)

const (
	builtRepository = ownRegistry + "/build"
	// builtLabel has a digest of the workload. It is set first in every stage, so that no two
	// workloads share a cached step.
	builtLabel = "frp.byai.io/built-for"
	// cpuPeriod is the kernel's default, in microseconds.
	cpuPeriod = 100_000
)

// builtName lets a build's result be found again after a restart.
func builtName(r Request) string {
	return builtRepository + ":" + digest(r.Workload, r.Attempt, r.Images[0].Name, r.Build, r.User)
}

// A builder makes one Request's image.
type builder struct {
	*Images
	request Request
	out     *output
	network *network.BuildNetwork
}

// A recipe is one build by the engine.
type recipe struct {
	files containerFiles
	// dir is the context among files, and dockerfile is the Dockerfile's text.
	dir, dockerfile string
	ignored         *patternmatcher.PatternMatcher
	args            map[string]string
	target, tag     string
	// known has images that the Dockerfile may use without a check, by their names in it.
	known map[string]Image
}

func (i *Images) build(ctx context.Context, r Request, out *output) (Image, error) {
	name := builtName(r)
	if image, err := i.inspect(ctx, name); err == nil {
		return image, nil
	}
	out.setProgress("Building the image")
	image, err := (&builder{Images: i, request: r, out: out}).run(ctx, name)
	for retries := 2; retries > 0 && i.config.Podman && isCacheRace(err); retries-- {
		image, err = (&builder{Images: i, request: r, out: out}).run(ctx, name)
	}
	if err != nil {
		return Image{}, err
	}
	// The engine keeps the one that a container still uses, until the build after this.
	_ = i.removeBuilt(ctx, r.Workload, r.Sandbox.Labels, name)
	return image, nil
}

func (b *builder) run(ctx context.Context, name string) (image Image, err error) {
	spec := b.request.Build
	if b.request.Sandbox.Image, err = b.Own(ctx); err != nil {
		return Image{}, err
	}
	if b.network, err = b.config.Networks.NewBuildNetwork(ctx, b.request.Sandbox); err != nil {
		return Image{}, err
	}
	defer b.network.Remove(ctx)

	switch {
	case spec.Dockerfile == "":
		if image, err = b.base(ctx, b.request.Images[0]); err != nil || len(spec.Features) == 0 {
			return image, err
		}
	case len(spec.Features) == 0:
		return b.buildDockerfile(ctx, name)
	default:
		if image, err = b.buildDockerfile(ctx, name+"-base"); err != nil {
			return Image{}, err
		}
	}
	return b.addFeatures(ctx, image, name)
}

func (b *builder) buildDockerfile(ctx context.Context, tag string) (Image, error) {
	spec, sandbox := b.request.Build, b.request.Sandbox
	dir := cmp.Or(spec.Context, path.Dir(spec.Dockerfile))
	var volumes []mount.Mount
	for _, m := range b.request.Volumes {
		if m.Type == mount.TypeVolume {
			m.ReadOnly = true
			volumes = append(volumes, m)
		}
	}
	for _, name := range []string{dir, spec.Dockerfile} {
		if !slices.ContainsFunc(volumes, func(m mount.Mount) bool { return strings.HasPrefix(path.Clean(name)+"/", path.Clean(m.Target)+"/") }) {
			return Image{}, refusal{fmt.Errorf("%s is on none of the workload's volumes", name)}
		}
	}
	// This container never starts. It has nothing but the volumes for a symbolic link to lead to.
	holder, err := helper.Create(ctx, b.config.Engine, helper.Spec{
		Network: sandbox.Network, Job: "context", Image: sandbox.Image, Command: []string{"/warren-workspace"}, Labels: sandbox.Labels,
		Host: container.HostConfig{NetworkMode: "none", Mounts: volumes},
	})
	if err != nil {
		return Image{}, err
	}
	defer holder.Remove(ctx)

	r := recipe{files: containerFiles{b.config.Engine, holder.ID}, dir: dir, args: spec.Args, target: spec.Target, tag: tag}
	if r.dockerfile, err = r.files.read(ctx, spec.Dockerfile); err != nil {
		return Image{}, err
	}
	if r.ignored, err = r.files.ignored(ctx, dir, spec.Dockerfile); err != nil {
		return Image{}, err
	}
	return b.follow(ctx, r)
}

// base returns an image that a build may start from.
func (b *builder) base(ctx context.Context, source Source) (Image, error) {
	image, err := b.get(ctx, b.request, source, b.out)
	if err != nil {
		return Image{}, fmt.Errorf("pulling %s: %w", source.Name, err)
	}
	triggers := image.Config.OnBuild
	if b.config.Podman {
		if triggers, err = podmanTriggers(ctx, b.config.Engine, image.ID); err != nil {
			return Image{}, err
		}
	}
	if len(triggers) > 0 { // The engine would carry them out unchecked.
		return Image{}, refusal{fmt.Errorf("%s has ONBUILD instructions, which are not supported", source.Name)}
	}
	return image, nil
}

var (
	// Podman puts the stage's number first.
	step     = regexp.MustCompile(`^(?:\[\d+/\d+\] )?(?i:step) (\d+/\d+) ?: (.*)`)
	ownLabel = regexp.MustCompile(`^LABEL "?frp\.byai\.io/`)
)

// follow has the engine build a recipe. It uses the classic builder, because BuildKit takes
// neither a container's network nor limits on resources.
func (b *builder) follow(ctx context.Context, r recipe) (Image, error) {
	owner := digest(b.request.Workload)
	known := map[string]Image{}
	maps.Copy(known, r.known)
	w := rewriter{args: r.args, target: r.target, preamble: "LABEL " + builtLabel + "=" + owner, resolve: func(name string) (_ string, err error) {
		if known[name].ID == "" {
			if allowed := b.request.Build.AllowedImages; len(allowed) > 0 {
				if _, err := allowlist.Image(allowed, name); err != nil {
					return "", refusal{err}
				}
			}
			known[name], err = b.base(ctx, Source{Name: name, Policy: b.request.Images[0].Policy})
		}
		return known[name].ID, err
	}}
	dockerfile, err := w.rewrite(r.dockerfile)
	if err != nil {
		return Image{}, fmt.Errorf("in the Dockerfile, %w", err)
	}

	options, engine := b.options(r, dockerfile), b.config.Engine
	options.Labels[builtLabel] = owner
	if b.config.Podman {
		if engine, err = podmanBuildClient(engine, b.network.InnerPID); err != nil {
			return Image{}, err
		}
		defer engine.Close()
	}
	b.out.setProgress("Building the image")
	sending, stop := context.WithCancel(ctx)
	defer stop()
	archive, finish := pipe(func(w io.Writer) error { return r.files.writeContext(sending, w, r.dir, r.ignored, dockerfile) })
	result, err := engine.ImageBuild(ctx, archive, options)
	if err == nil {
		defer result.Body.Close()
		err = b.showSteps(result.Body)
	}
	stop()
	if errContext := finish(); errContext != nil && !errors.Is(errContext, context.Canceled) {
		err = errContext // The engine's error only follows from it.
	}
	if err != nil {
		return Image{}, err
	}
	return b.inspect(ctx, r.tag)
}

// showSteps logs the engine's answer to a build, without the steps that set Warren's own labels.
func (b *builder) showSteps(answer io.Reader) error {
	hidden := false
	return readMessages(answer, func(m message) {
		for line := range strings.Lines(m.Stream) {
			if match := step.FindStringSubmatch(line); match != nil {
				if hidden = ownLabel.MatchString(match[2]); !hidden {
					b.out.setProgress("Building the image, step %s: %s", match[1], match[2])
				}
			}
			if !hidden {
				_, _ = io.WriteString(b.out, line)
			}
		}
	})
}

func (b *builder) options(r recipe, dockerfile string) client.ImageBuildOptions {
	limits := b.request.Resources
	options := client.ImageBuildOptions{
		Version: build.BuilderV1, Dockerfile: dockerfileName, Tags: []string{r.tag}, Remove: true, ForceRemove: true,
		Labels: map[string]string{}, BuildArgs: map[string]*string{},
		NetworkMode: "container:" + b.network.Inner.ID,
		Memory:      limits.Memory, MemorySwap: limits.MemorySwap, CPUShares: limits.CPUShares, CPUQuota: limits.CPUQuota, CPUPeriod: limits.CPUPeriod,
	}
	if limits.NanoCPUs > 0 {
		options.CPUQuota, options.CPUPeriod = max(limits.NanoCPUs/(1e9/cpuPeriod), 1000), cpuPeriod
	}
	maps.Copy(options.Labels, b.request.Sandbox.Labels)
	for name, value := range platformArgs() {
		if strings.Contains(dockerfile, name) { // The engine warns of those that are not used.
			options.BuildArgs[name] = &value
		}
	}
	for name, value := range r.args {
		options.BuildArgs[name] = &value
	}
	return options
}

// removeBuilt removes a workload's built images, except those whose names start with keep. Without
// keep it also removes the stages that they were built from.
func (i *Images) removeBuilt(ctx context.Context, workload string, labels map[string]string, keep string) error {
	engine, owned := i.config.Engine, builtLabel+"="+digest(workload)
	filters := client.Filters{}.Add("label", owned)
	for key, value := range labels {
		filters.Add("label", key+"="+value)
	}
	list, err := engine.ImageList(ctx, client.ImageListOptions{Filters: filters})
	for _, image := range list.Items {
		for _, name := range image.RepoTags {
			if strings.HasPrefix(name, builtRepository+":") && (keep == "" || !strings.HasPrefix(name, keep)) {
				// A conflict means that somebody has made a container of it.
				_, errRemove := engine.ImageRemove(ctx, name, client.ImageRemoveOptions{PruneChildren: true})
				if !errdefs.IsNotFound(errRemove) && !errdefs.IsConflict(errRemove) {
					err = errors.Join(err, errRemove)
				}
			}
		}
	}
	if err != nil || keep != "" {
		return err
	}
	list, err = engine.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("label", owned).Add("dangling", "true")})
	for _, image := range list.Items {
		// It may have gone with another, or somebody may have made a container of it.
		_, _ = engine.ImageRemove(ctx, image.ID, client.ImageRemoveOptions{PruneChildren: true})
	}
	return err
}
