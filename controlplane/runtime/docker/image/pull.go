package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
)

// parseName returns a name in full, which no engine can take for an image's ID or for a path.
func parseName(text string) (reference.Named, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return nil, refusal{fmt.Errorf("it is not an image's name: %w", err)}
	}
	if reference.Domain(named) == ownRegistry && named.Name() != ownRepository {
		return nil, errBuilt
	}
	return named, nil
}

var errBuilt = refusal{errors.New("an image that Warren has built is for its own workspace only")}

func (i *Images) inspect(ctx context.Context, name string) (Image, error) {
	found, err := i.config.Engine.ImageInspect(ctx, name)
	if err == nil && found.Config == nil {
		err = errors.New("the image has no configuration")
	}
	return Image{ID: found.ID, Config: found.Config}, err
}

// find returns an image that a user has named, if the engine has it.
func (i *Images) find(ctx context.Context, name string) (Image, error) {
	named, err := parseName(name)
	if err != nil {
		return Image{}, err
	}
	image, err := i.inspect(ctx, named.String())
	if err == nil && image.Config.Labels[builtLabel] != "" {
		return Image{}, errBuilt
	}
	return image, err
}

// get returns an image that a user has named, and pulls it as its policy says.
func (i *Images) get(ctx context.Context, r Request, source Source, out *output) (Image, error) {
	image, err := i.find(ctx, source.Name)
	switch missing := errdefs.IsNotFound(err); {
	case missing && source.Policy == corev1.PullNever:
		err = errors.New("the engine does not have it, and imagePullPolicy is Never")
	case missing || err == nil && source.Policy == corev1.PullAlways:
		if err = i.pull(ctx, r, source.Name, out); err == nil {
			image, err = i.find(ctx, source.Name)
		}
	}
	return image, err
}

func (i *Images) pull(ctx context.Context, r Request, name string, out *output) error {
	named, err := parseName(name)
	if err != nil {
		return err
	}
	out.printf("Pulling %s", name)
	out.setProgress("Pulling the image %s", name)
	if err := i.checkRegistry(ctx, r, reference.Domain(named)); err != nil {
		return err
	}
	auth, err := credentials(ctx, reference.Domain(named))
	if err != nil {
		out.printf("Going on without the server's registry login: %v", err)
	}
	response, err := i.config.Engine.ImagePull(ctx, named.String(), client.ImagePullOptions{RegistryAuth: auth})
	if err != nil {
		return explainPull(err)
	}
	defer response.Close()

	layers := map[string]jsonstream.Progress{}
	err = readMessages(response, func(m message) {
		switch {
		case m.Status == "Downloading" && m.Progress != nil:
			layers[m.ID] = *m.Progress
		case m.Status == "Download complete":
			layers[m.ID] = jsonstream.Progress{Current: layers[m.ID].Total, Total: layers[m.ID].Total}
			fallthrough
		case m.Progress == nil || m.Progress.Current == 0:
			out.printf("%s: %s", cmp.Or(m.ID, name), m.Status)
		}
		var current, total int64
		for _, layer := range layers {
			current, total = current+layer.Current, total+layer.Total
		}
		if total >= 1e6 {
			out.setProgress("Pulling the image %s: %d of %d MB", name, current/1e6, total/1e6)
		}
	})
	if failure, ok := errors.AsType[refusal](err); ok {
		return explainPull(failure.error) // A registry's trouble may pass.
	}
	return err
}

// explainPull shortens the engine's refusal of a pull, which repeats the image's name and itself.
func explainPull(err error) error {
	text := strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	switch {
	case strings.Contains(text, "manifest unknown"):
		return errors.New("its registry has no such image or tag; check the name")
	case strings.Contains(text, "pull access denied"), strings.Contains(text, "requested access to the resource is denied"):
		return errors.New(`it does not exist, or it is private and the server has no "docker login" for it`)
	}
	return errors.New(text)
}

// checkRegistry refuses a registry at an address that the workload itself may not reach.
func (i *Images) checkRegistry(ctx context.Context, r Request, domain string) error {
	if domain == "docker.io" { // The engine may use a mirror.
		return nil
	}
	host := (&url.URL{Host: domain}).Hostname()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		// Behind a proxy, a machine may be unable to look up any public name.
		if info, errInfo := i.config.Engine.Info(ctx, client.InfoOptions{}); errInfo == nil && info.Info.HTTPSProxy != "" {
			return nil
		}
		return err
	}
	rules, err := i.config.Networks.Rules(ctx, r.Sandbox.Allow)
	if err != nil {
		return err
	}
	for _, addr := range addresses {
		if !rules.Permits(addr) {
			return refusal{fmt.Errorf("its registry is at %s, which is closed to workspaces; an administrator can pull the image, "+
				"or open the address with --allow-egress or %s", addr.Unmap(), runtime.EgressAnnotation)}
		}
	}
	return nil
}

// credentials returns what "docker login" or "podman login" has stored for this program's user.
func credentials(ctx context.Context, domain string) (string, error) {
	target, err := name.NewRegistry(domain)
	if err != nil {
		return "", err
	}
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, target)
	if err != nil || login == authn.Anonymous {
		return "", err
	}
	found, err := authn.Authorization(ctx, login)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken, ServerAddress: domain,
	})
}
