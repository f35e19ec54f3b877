//go:build linux

package workspace

import (
	"context"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/warren-rde/warren/internal/setup"
)

// labelTimeout bounds how long a registry can delay the first shell.
const labelTimeout = 5 * time.Second

// An imageLabel is the image's label devcontainer.metadata, or the reason why it is not known.
type imageLabel struct {
	Value string `json:"value,omitempty"`
	Error string `json:"error,omitempty"`
}

// readLabel asks the registry if the runtime has not said. It asks once for each rebuild, so that a
// wake does not wait for the registry, and the user does not change when that is down.
func (w *workspace) readLabel(ctx context.Context, env map[string]string) string {
	if value, given := env[setup.MetadataVariable]; given || w.spec.Image == "" {
		return value
	}
	if w.state.Label == nil {
		value, err := fetchLabel(ctx, w.spec.Image)
		if ctx.Err() != nil {
			return ""
		}
		w.state.Label = &imageLabel{Value: value}
		if err != nil {
			w.state.Label.Error = w.log.Clean(err.Error())
		}
		w.saveState()
	}
	if reason := w.state.Label.Error; reason != "" {
		w.log.Printf("asking the registry for the label devcontainer.metadata of %s: %s", w.spec.Image, reason)
		w.warn("the image's own dev container settings, if it has any, are left out because its registry did not give them")
	}
	return w.state.Label.Value
}

func fetchLabel(ctx context.Context, image string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, labelTimeout)
	defer cancel()
	reference, err := name.ParseReference(image)
	if err != nil {
		return "", err
	}
	found, err := remote.Image(reference, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return "", err
	}
	config, err := found.ConfigFile()
	if err != nil {
		return "", err
	}
	return config.Config.Labels["devcontainer.metadata"], nil
}
