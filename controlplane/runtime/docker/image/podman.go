package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/moby/moby/client"
)

// isCacheRace reports whether a build has failed because some other image was removed while Podman searched its cache.
func isCacheRace(err error) bool {
	return err != nil && strings.Contains(err.Error(), "checking if cached image exists")
}

// podmanBuildClient returns a client whose builds run in the namespaces of a process. Podman ignores
// Docker's parameter for the network, and would use the host's. It also lets a step run on after its
// build is cancelled, but a step in that process's PID namespace ends with it.
func podmanBuildClient(engine *client.Client, pid int) (*client.Client, error) {
	dial := engine.Dialer()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	return client.New(client.WithHost("tcp://podman"), client.WithAPIVersion(engine.ClientVersion()),
		client.WithHTTPClient(&http.Client{Transport: podmanBuild{transport, pid}}))
}

type podmanBuild struct {
	next http.RoundTripper
	pid  int
}

func (p podmanBuild) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	query := r.URL.Query()
	query.Del("networkmode")
	query.Set("nsoptions", fmt.Sprintf(`[{"Name": "network", "Path": "/proc/%d/ns/net"}, {"Name": "pid", "Path": "/proc/%[1]d/ns/pid"}]`, p.pid))
	query.Set("dropcaps", `["NET_ADMIN", "SYS_PTRACE"]`) // With either, a step could take over the router.
	query.Set("httpproxy", "false")                      // Otherwise the steps get the service's proxy variables, with any password.
	query.Set("layers", "true")
	r.URL.RawQuery = query.Encode()
	return p.next.RoundTrip(r)
}

// podmanTriggers returns an image's ONBUILD instructions. Podman shows them only in an archive of the image.
func podmanTriggers(ctx context.Context, engine *client.Client, id string) ([]string, error) {
	saved, err := engine.ImageSave(ctx, []string{id})
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	for archive := tar.NewReader(saved); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the image's archive has no configuration")
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(header.Name, ".json") && header.Name != "manifest.json" {
			var file struct{ Config struct{ OnBuild []string } }
			err := json.NewDecoder(io.LimitReader(archive, 4*maxFileBytes)).Decode(&file)
			return file.Config.OnBuild, err
		}
	}
}
