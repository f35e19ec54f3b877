//go:build e2e && linux

package containers

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// prepare waits for a request's first image, or for its failure, and also returns the log.
func (s *sandbox) prepare(t *testing.T, r image.Request) (_ image.Image, _ *runtime.Problem, log string) {
	t.Helper()
	r.Workload, r.Sandbox = s.Network, s.Sandbox
	var images []image.Image
	var problem *runtime.Problem
	eventually(t, func() (err error) {
		images, err = s.images.Prepare(t.Context(), r)
		if problem = runtime.ProblemIn(err); problem != nil && problem.Reason != runtime.ReasonStarting {
			return nil
		}
		return err
	})
	if output, err := s.images.Log(t.Context(), r.Workload, r.Attempt, runtime.LogOptions{Follow: true}); err == nil {
		log = string(must.Get(io.ReadAll(output))(t))
	}
	return append(images, image.Image{})[0], problem, log
}

func (s *sandbox) mustPrepare(t *testing.T, r image.Request) (image.Image, string) {
	t.Helper()
	result, problem, log := s.prepare(t, r)
	if problem != nil {
		t.Fatalf("%v\n%s", problem, log)
	}
	return result, log
}

func (s *sandbox) expectFailure(t *testing.T, r image.Request, reason, text string) {
	t.Helper()
	if _, problem, log := s.prepare(t, r); problem == nil || problem.Reason != reason || !strings.Contains(problem.Message+log, text) {
		t.Errorf("got %+v, want %s with %q\n%s", problem, reason, text, log)
	}
}

func pullRequest(name string) image.Request {
	return image.Request{Images: []image.Source{{Name: name}}}
}

// buildRequest puts files on a volume at /work, and asks for a build of /work/Dockerfile. A text
// that starts with "-> " makes a symbolic link.
func (s *sandbox) buildRequest(t *testing.T, files map[string]string) image.Request {
	t.Helper()
	volume := must.Get(eng.Client.VolumeCreate(t.Context(), client.VolumeCreateOptions{}))(t).Volume
	for name, text := range files {
		path := filepath.Join(volume.Mountpoint, name)
		must.Do(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			must.Do(t, os.Symlink(target, path))
		} else {
			must.Do(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	return image.Request{
		Attempt: volume.Name, Images: []image.Source{{}}, Build: &crds.Build{Context: "/work", Dockerfile: "/work/Dockerfile"},
		Volumes: []mount.Mount{{Type: mount.TypeVolume, Source: volume.Name, Target: "/work"}},
	}
}

func runImage(t *testing.T, built image.Image, script string) string {
	t.Helper()
	return must.Get(eng.Output("run", "--rm", "--network", "none", built.ID, "sh", "-c", script))(t)
}

// It is not parallel, because it sets a variable.
func TestImagePull(t *testing.T) {
	s := newSandbox(t, "", network.Config{})
	publish := func(version string) {
		must.Do(t, eng.Publish(engine.Registry+"/pulled:1", "FROM "+engine.BusyBox+"\nLABEL version="+version, nil))
	}
	r := pullRequest(engine.PrivateRegistry + "/pulled:1")
	publish("1")
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	s.expectFailure(t, r, runtime.ReasonImagePullFailed, "Cannot pull the image "+r.Images[0].Name)

	login := base64.StdEncoding.EncodeToString([]byte(engine.Username + ":" + engine.Password))
	must.Do(t, os.WriteFile(os.Getenv("DOCKER_CONFIG")+"/config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, engine.PrivateRegistry, login), 0o600))
	for _, step := range []struct {
		policy corev1.PullPolicy
		want   string
	}{{"", "1"}, {"", "1"}, {corev1.PullAlways, "2"}} {
		r.Attempt, r.Images[0].Policy = r.Attempt+"+", step.policy
		pulled, _ := s.mustPrepare(t, r)
		rigtest.Expect(t, "the version", pulled.Config.Labels["version"], step.want)
		publish("2")
	}
}

func TestImageBuild(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, "", network.Config{})
	must.Do(t, eng.Publish(engine.Registry+"/base:7", "FROM "+engine.BusyBox+"\nCOPY base /", map[string]string{"base": "pulled\n"}))
	probes := probeScript("git "+engine.GitHost+" 443", fmt.Sprint("host ", eng.Lab.IP(), " ", listenOnHost(t)), "link-local "+must.Get(linkLocalListener())(t))
	r := s.buildRequest(t, map[string]string{
		"shop/Dockerfile": "-> real", "shop/.dockerignore": "**/*.log\n", "shop/a/kept": "", "shop/a/left.log": "", "outside": "",
		"shop/real": `# syntax=localhost/frontend
			ARG TAG=1
			FROM ` + engine.Registry + `/base:${TAG} AS first
			RUN (` + probes + `; echo; ls /sys/class/net | grep -c eth0; cd /sys/fs/cgroup; \
				cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us || cut -d' ' -f1 memory.max cpu.max) >/facts; echo printed by $((1+1))
			FROM ` + engine.BusyBox + ` AS wanted
			COPY --from=first /facts /base /
			COPY . /context
			FROM missing`,
	})
	r.Build = &crds.Build{Context: "/work/shop", Dockerfile: "/work/shop/Dockerfile", Target: "wanted", Args: map[string]string{"TAG": "7"}}
	r.Resources = container.Resources{Memory: 256 << 20, NanoCPUs: 5e8}
	built, log := s.mustPrepare(t, r)
	rigtest.Expect(t, "what the build saw", runImage(t, built, "echo $(cat /base /facts; cd /context; find . ! -type d | sort)"),
		"pulled git 0 268435456 50000 ./Dockerfile ./a/kept ./real")
	if !strings.Contains(log, "printed by 2") {
		t.Errorf("the log lacks a step's output:\n%s", log)
	}

	// Another workload cannot start from it, by any of its names.
	other := newSandbox(t, "-other", network.Config{})
	tag := must.Get(eng.Client.ImageInspect(t.Context(), built.ID))(t).RepoTags[0]
	for _, name := range []string{tag, built.ID, strings.TrimPrefix(built.ID, "sha256:")} {
		other.expectFailure(t, image.Request{Images: []image.Source{{Name: name, Policy: corev1.PullNever}}}, runtime.ReasonImagePullFailed, "Cannot pull")
	}

	// After a restart of the server it is there at once.
	r.Workload = s.Network
	if again, err := other.images.Prepare(t.Context(), r); err != nil || again[0].ID != built.ID {
		t.Errorf("got %v, %v", again, err)
	}
	must.Do(t, s.images.Forget(t.Context(), s.Network, s.Labels))
	if _, err := eng.Client.ImageInspect(t.Context(), built.ID); err == nil {
		t.Error("the image outlasted its workload")
	}
	rigtest.Expect(t, "the helpers that are left", must.Get(eng.Output("ps", "--all", "--quiet", "--filter", "label="+network.HelperLabel+"="+s.Network))(t), "")
}

func TestImageBuildWithHereDocuments(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, "", network.Config{})
	from := "FROM " + engine.BusyBox + "\nARG WORD=one\n"
	built, log := s.mustPrepare(t, s.buildRequest(t, map[string]string{"Dockerfile": from + `RUN <<EOT
# A comment, and an empty line.

echo $WORD \
  "it's" >/a
EOT
RUN cat >/b <<-'END' && echo é >/c
	$WORD\n100%
	END
RUN <<EOT
#!/bin/awk -f
BEGIN { print 6*7 >"/d" }
EOT`}))
	rigtest.Expect(t, "the files", runImage(t, built, "cat /a /b /c /d"), "one it's\n$WORD\\n100%\né\n42")
	if strings.Contains(log, "frp.byai.io") {
		t.Errorf("the log has Warren's own steps:\n%s", log)
	}
	s.expectFailure(t, s.buildRequest(t, map[string]string{"Dockerfile": from + "RUN <<EOT\necho broken $((1+1))\nfalse\nEOT"}), runtime.ReasonBuildFailed, "broken 2")
}

// It is not parallel, because it sets a variable.
func TestImageLeavesOutFeaturesWithoutTheCLI(t *testing.T) {
	dockerOnly(t)
	s := newSandbox(t, "", network.Config{})
	pulled, built := pullRequest(engine.BusyBox), s.buildRequest(t, map[string]string{"Dockerfile": "FROM " + engine.BusyBox + "\nLABEL built=yes"})
	features := map[string]string{engine.Registry + "/features/any:1": "{}"}
	pulled.Build, built.Build.Features = &crds.Build{Features: features}, features
	t.Setenv("PATH", t.TempDir())
	s.mustPrepare(t, pulled)
	result, _ := s.mustPrepare(t, built)
	rigtest.Expect(t, "the Dockerfile's label", result.Config.Labels["built"], "yes")
}

func TestImageBuildRefusals(t *testing.T) {
	t.Parallel()
	local, from := forbiddenPort(t, "127.0.0.1"), "FROM "+engine.BusyBox+"\n"
	must.Do(t, eng.Build(engine.Registry+"/triggers:1", from+"ONBUILD ADD http://"+local+"/ /page", nil))

	s := newSandbox(t, "", network.Config{})
	s.expectFailure(t, pullRequest(strings.Replace(local, "127.0.0.1", "localhost", 1)+"/image"), runtime.ReasonImagePullFailed, "closed to workspaces")
	s.expectFailure(t, pullRequest(engine.Registry+"/mistyped:1"), runtime.ReasonImagePullFailed, "no such image or tag")
	for dockerfile, want := range map[string]string{
		from + "COPY --from=" + local + "/image / /": "closed to workspaces",
		from + "COPY http://" + local + "/ /page":    "URL",
		"FROM " + engine.Registry + "/triggers:1":    "ONBUILD",
		from + "RUN echo broken $((1+1)); exit 3":    "broken 2",
		"-> /etc/passwd": "does not exist", // The host has one.
	} {
		s.expectFailure(t, s.buildRequest(t, map[string]string{"Dockerfile": dockerfile}), runtime.ReasonBuildFailed, want)
	}
}

func TestImageBuildEndsWithItsWorkload(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, "", network.Config{})
	r := s.buildRequest(t, map[string]string{"Dockerfile": "FROM " + engine.BusyBox + "\nRUN sleep 98765"})
	r.Workload, r.Sandbox = s.Network, s.Sandbox
	running := func() bool {
		paths, _ := filepath.Glob("/proc/*/cmdline")
		for _, path := range paths {
			if text, _ := os.ReadFile(path); string(text) == "sleep\x0098765\x00" {
				return true
			}
		}
		return false
	}
	eventually(t, func() error {
		if _, err := s.images.Prepare(t.Context(), r); err == nil || !strings.Contains(err.Error(), "RUN sleep") {
			return fmt.Errorf("the progress is %w", err)
		}
		return nil
	})
	must.Await(t, "the step to start", running)
	must.Do(t, s.images.Forget(t.Context(), s.Network, s.Labels))
	must.Await(t, "the step to end", func() bool { return !running() })
}

// publishFeature pushes a feature to the registry, as "devcontainer features publish" does.
func publishFeature(t *testing.T, id, metadata, script string) string {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for name, text := range map[string]string{"devcontainer-feature.json": `{"id": "` + id + `", "version": "1.0.0", ` + metadata + `}`, "install.sh": "#!/bin/sh\n" + script} {
		must.Do(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}))
		must.Get(io.WriteString(archive, text))(t)
	}
	must.Do(t, archive.Close())

	origin := "http://" + engine.Registry
	send := func(method, path, mediaType string, body []byte) string {
		request := must.Get(http.NewRequestWithContext(context.Background(), method, origin+path, bytes.NewReader(body)))(t)
		request.Header.Set("Content-Type", mediaType)
		response, err := http.DefaultClient.Do(request)
		must.Do(t, err)
		defer response.Body.Close()
		if response.StatusCode >= 300 {
			t.Fatalf("%s %s: %s", method, path, response.Status)
		}
		return response.Header.Get("Location")
	}
	upload := func(mediaType string, blob []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
		send(http.MethodPut, send(http.MethodPost, "/v2/features/"+id+"/blobs/uploads/", "", nil)+"&digest="+digest, "application/octet-stream", blob)
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, digest, len(blob))
	}
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	send(http.MethodPut, "/v2/features/"+id+"/manifests/1", manifestType, fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, upload("application/vnd.devcontainers", []byte("{}")), upload("application/vnd.devcontainers.layer.v1+tar", layer.Bytes())))
	return engine.Registry + "/features/" + id + ":1"
}

func TestImageFeatures(t *testing.T) {
	t.Parallel()
	rigtest.Need(t, "devcontainer")
	s := newSandbox(t, "", network.Config{})
	hostPort := listenOnHost(t)
	first := publishFeature(t, "first", `"containerEnv": {"FIRST": "set"}`, "echo first >/installed")
	second := publishFeature(t, "second", `"options": {"greeting": {"type": "string", "default": "hi"}}, "privileged": true, "dependsOn": {"`+first+`": {}}`,
		`(echo $GREETING $_REMOTE_USER; `+probeScript("git "+engine.GitHost+" 443", fmt.Sprint("host ", eng.Lab.IP(), " ", hostPort))+`) >>/installed`)

	r := s.buildRequest(t, map[string]string{"Dockerfile": "FROM " + engine.BusyBox + "\nENV BASE=built\nUSER dev"})
	r.Build.Features = map[string]string{second: `{"greeting": "hello"}`}
	built, _ := s.mustPrepare(t, r)
	rigtest.Expect(t, "what was installed", runImage(t, built, "echo $BASE $FIRST $(cat /installed; whoami)"), "built set first hello dev git dev")
	if label := built.Config.Labels["devcontainer.metadata"]; !strings.Contains(label, second) {
		t.Errorf("the metadata is %q", label)
	}

	// The CLI itself is under the rules, whatever a feature depends on.
	r = pullRequest(engine.BusyBox)
	r.Build = &crds.Build{Features: map[string]string{
		publishFeature(t, "prying", `"dependsOn": {"https://`+forbiddenPort(t, eng.Lab.IP())+`/devcontainer-feature-x.tgz": {}}`, ""): "",
	}}
	s.expectFailure(t, r, runtime.ReasonBuildFailed, "Failed to fetch tarball")
}
