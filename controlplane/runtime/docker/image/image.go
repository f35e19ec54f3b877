// Package image provides the images of workloads on a container engine: Warren's own, those that
// are pulled, and those that are built from a workload's files.
//
// The engine fetches from the host's network, outside any workload's rules. So it is given only
// names that this package has checked, and Dockerfiles that name nothing but images it already has.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/tunnel"
)

// jobTimeout bounds a workload's pulls and builds together.
const jobTimeout = time.Hour

// Config describes an Images.
type Config struct {
	Engine *client.Client
	// Podman says that the engine is Podman, whose builds differ.
	Podman   bool
	Networks *network.Networks
	// ProgramDir has warren-agent and warren-workspace. The default is this program's directory.
	ProgramDir string
	// Changed is called when Prepare has news for a workload. It must not block.
	Changed func(workload string)
}

// A Request is what one workload needs.
type Request struct {
	// Workload identifies the workload among all on the engine.
	Workload string
	// Attempt gets a new value to ask for a new build, and for a new pull under PullAlways.
	Attempt string
	// Images has the workload's own image, and then those of its sidecars.
	Images []Source
	// Build replaces the first image. Without a Dockerfile, it adds features to that image.
	Build *crds.Build
	// User is the container's, if it is not the image's. Features are installed for that user.
	User string
	// Volumes are the workload's mounts. Build's files are read from those that are volumes.
	Volumes []mount.Mount
	// Sandbox and Resources limit a build. The Sandbox's network must exist, and its Image is ignored.
	Sandbox   network.Sandbox
	Resources container.Resources
}

// A Source names an image. The default Policy is PullIfNotPresent.
type Source struct {
	Name   string
	Policy corev1.PullPolicy
}

// An Image is present in the engine. Use it by its ID, because a name can come to mean another.
type Image struct {
	ID     string
	Config *dockerspec.DockerOCIImageConfig
}

// Images pulls and builds in the background. It is safe for concurrent use, though not for one workload.
type Images struct {
	config  Config
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	own     ownImage

	mu   sync.Mutex
	jobs map[string]*job // the last of each workload
}

// A job pulls and builds for one Request.
type job struct {
	key, attempt string
	output       *output
	cancel       context.CancelFunc
	done         chan struct{}

	// These are set before done is closed.
	images  []Image
	err     error
	retryAt time.Time // zero if trying again would not help
	retries backoff.Backoff
}

// A refusal is an error that only another Request can mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// New does no I/O. The caller must call Close.
func New(config Config) *Images {
	ctx, cancel := context.WithCancel(context.Background())
	return &Images{config: config, ctx: ctx, cancel: cancel, jobs: map[string]*job{}}
}

// Close ends all pulls and builds.
func (i *Images) Close() {
	i.cancel()
	i.workers.Wait()
}

// Prepare returns a Request's images if they are all there. Otherwise it has them pulled or built,
// and returns a *runtime.Problem with the progress or the failure. A failed pull is tried again.
func (i *Images) Prepare(ctx context.Context, r Request) ([]Image, error) {
	r.Build = buildable(r.Build)
	key := digest(r.Attempt, r.Images, r.Build, r.User, r.Sandbox.Allow, r.Resources)
	last, retries := i.jobOf(r.Workload), backoff.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}
	if last != nil && last.key == key {
		select {
		case <-last.done:
		default:
			return nil, runtime.Problemf(runtime.ReasonStarting, "%s", last.output.progress())
		}
		if last.err != nil && (last.retryAt.IsZero() || time.Now().Before(last.retryAt)) {
			return nil, last.problem()
		} else if last.err == nil && i.havePresent(ctx, last.images) {
			return last.images, nil
		}
		retries = last.retries
	} else if last != nil {
		last.cancel()
	}
	if images, err := i.present(ctx, r); err == nil {
		return images, nil
	}
	return nil, runtime.Problemf(runtime.ReasonStarting, "%s", i.start(r, key, last, retries).output.progress())
}

func (j *job) problem() *runtime.Problem {
	reason := runtime.ReasonImagePullFailed
	if errors.Is(j.err, errBuild) {
		reason = runtime.ReasonBuildFailed
	}
	return runtime.Problemf(reason, "Cannot %s", tunnel.Printable(j.err.Error(), 600))
}

func (i *Images) jobOf(workload string) *job {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.jobs[workload]
}

func (i *Images) havePresent(ctx context.Context, images []Image) bool {
	for _, image := range images {
		if _, err := i.config.Engine.ImageInspect(ctx, image.ID); errdefs.IsNotFound(err) {
			return false
		}
	}
	return true
}

// present fails unless a Request needs neither a pull nor a build.
func (i *Images) present(ctx context.Context, r Request) (images []Image, err error) {
	for n, source := range r.Images {
		var image Image
		switch {
		case n == 0 && r.Build != nil:
			image, err = i.inspect(ctx, builtName(r))
		case source.Policy == corev1.PullAlways:
			err = errors.New("it must be pulled")
		default:
			image, err = i.find(ctx, source.Name)
		}
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func (i *Images) start(r Request, key string, last *job, retries backoff.Backoff) *job {
	ctx, cancel := context.WithCancel(i.ctx)
	changed := func() { i.config.Changed(r.Workload) }
	j := &job{key: key, attempt: r.Attempt, output: newOutput(), cancel: cancel, done: make(chan struct{}), retries: retries}
	j.output.setProgress("Preparing the image")
	i.mu.Lock()
	i.jobs[r.Workload] = j
	i.mu.Unlock()

	i.workers.Go(func() { j.output.announce(j.done, changed) })
	i.workers.Go(func() {
		defer cancel()
		if last != nil {
			<-last.done // The two would use the same helpers.
		}
		j.images, j.err = i.run(ctx, r, j.output)
		if j.err != nil {
			j.output.printf("Cannot %v", j.err)
		}
		if _, final := errors.AsType[refusal](j.err); j.err != nil && !final {
			j.retryAt = time.Now().Add(j.retries.Next())
		}
		j.output.close()
		close(j.done)
		changed()
		if !j.retryAt.IsZero() && backoff.Sleep(ctx, time.Until(j.retryAt)) {
			changed()
		}
	})
	return j
}

var errBuild = errors.New("build the image")

// run returns errors that can follow the word "Cannot".
func (i *Images) run(ctx context.Context, r Request, out *output) (images []Image, err error) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	for n, source := range r.Images {
		var image Image
		if n == 0 && r.Build != nil {
			image, err = i.build(ctx, r, out)
		} else {
			image, err = i.get(ctx, r, source, out)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = refusal{errors.New("the limit of an hour has passed")}
		}
		if err != nil && n == 0 && r.Build != nil {
			return nil, fmt.Errorf("%w: %w", errBuild, err)
		} else if err != nil {
			return nil, fmt.Errorf("pull the image %s: %w", source.Name, err)
		}
		images = append(images, image)
	}
	return images, nil
}

// Log returns the end of the output of a workload's last pulls and builds since this program started.
// Only those of the given attempt can be followed, so that nobody takes an old build for the one that they wait for.
func (i *Images) Log(ctx context.Context, workload, attempt string, options runtime.LogOptions) (io.ReadCloser, error) {
	j := i.jobOf(workload)
	if j == nil {
		return nil, runtime.NotRunningError("has had no image pulled or built since the server started")
	} else if options.Follow && j.attempt != attempt {
		return nil, runtime.NotRunningError("has had no image pulled or built for its present container")
	}
	return j.output.reader(ctx, options), nil
}

// Forget ends a workload's job, and removes the images that were built for it and have the labels.
func (i *Images) Forget(ctx context.Context, workload string, labels map[string]string) error {
	if j := i.jobOf(workload); j != nil {
		j.cancel()
		select {
		case <-j.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		i.mu.Lock()
		delete(i.jobs, workload)
		i.mu.Unlock()
	}
	return i.removeBuilt(ctx, workload, labels, "")
}

// digest returns a short hash of values that JSON can encode.
func digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
