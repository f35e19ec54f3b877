package docker

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
)

// studio returns a managed RDEAgent, given the rest of its container and of its spec in YAML's flow style.
func studio(t *testing.T, container, spec string) *crds.RDEAgent {
	t.Helper()
	agent := new(crds.RDEAgent)
	must.Do(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: studio, namespace: default, annotations: {%s: docker}}, spec: {owner: alice, workloadContainer: {image: base, %s}, %s}}",
		runtime.Annotation, container, spec), agent))
	return agent
}

func podOf(t *testing.T, container, spec string) *pod {
	t.Helper()
	p, errs := newPod(studio(t, container, spec))
	must.Do(t, errs.ToAggregate())
	return p
}

// translate returns the request for the workload's own container, from an image with this configuration.
func translate(t *testing.T, container, spec, imageConfig string) (client.ContainerCreateOptions, error) {
	t.Helper()
	var from image.Image
	must.Do(t, yaml.Unmarshal([]byte("{"+imageConfig+"}"), &from.Config))
	p := podOf(t, container, spec)
	return translation{Runtime: new(Runtime), pod: p}.memberOptions(len(p.members)-1, from, "agent")
}

func TestCheckNamesWhatItRefuses(t *testing.T) {
	pod := func(spec string) string { return "podTemplate: {spec: {" + spec + "}}" }
	for _, c := range []struct{ container, spec, want string }{
		{"livenessProbe: {}", "", "spec.workloadContainer.livenessProbe"},
		{"env: [{name: A}, {name: B, valueFrom: {secretKeyRef: {key: k}}}]", "", "spec.workloadContainer.env[1].valueFrom"},
		{"env: [{name: 'A=B'}]", "", "spec.workloadContainer.env[A=B].name"},
		{"ports: [{containerPort: 80, hostPort: 80}]", "", "spec.workloadContainer.ports[0].hostPort"},
		{"resources: {limits: {ephemeral-storage: 1Gi}}", "", "spec.workloadContainer.resources.limits.ephemeral-storage"},
		{"resources: {limits: {memory: 1Mi}}", "", "spec.workloadContainer.resources.limits.memory"},
		{"resources: {limits: {cpu: 1}, requests: {cpu: 2}}", "", "spec.workloadContainer.resources.requests.cpu"},
		{"securityContext: {procMount: Unmasked}", "", "spec.workloadContainer.securityContext.procMount"},
		{"securityContext: {runAsUser: -1}", "", "spec.workloadContainer.securityContext.runAsUser"},
		{"securityContext: {seccompProfile: {type: Localhost}}", "", "spec.workloadContainer.securityContext.seccompProfile.type"},
		{"restartPolicy: Always", "", "spec.workloadContainer.restartPolicy"},
		{"name: warren-agent", "", "spec.workloadContainer.name"},
		{"volumeMounts: [{name: other, mountPath: /a}]", "", "spec.workloadContainer.volumeMounts[other].name"},
		{"", "storage: [{name: a, size: 1Gi, mountPath: '/a,type=bind,src=/'}]", "spec.workloadContainer.volumeMounts[a].mountPath"},
		{"", "storage: [{name: a, size: 1Gi, mountPath: /opt/warren/}]", "spec.workloadContainer.volumeMounts[a].mountPath"},
		{"", "storage: [{name: warren-share, size: 1Gi}]", "spec.storage[0].name"},
		{"", "storage: [{name: a, size: 1Gi, storageClass: fast}]", "spec.storage[0].storageClass"},
		{"", "authSecret: token", "spec.authSecret"},
		{"", "serverUrl: 'wss://example.com/ws'", "spec.serverUrl"},
		{"", pod("hostNetwork: true"), "spec.podTemplate.spec.hostNetwork"},
		{"", pod("aFieldOfNextYear: 1"), "spec.podTemplate.spec.aFieldOfNextYear"},
		{"", pod("containers: [{name: workload, $patch: delete}]"), "spec.podTemplate.spec.containers[0].$patch"},
		{"", pod("containers: [{name: db}]"), "spec.podTemplate.spec.containers[db].image"},
		{"", pod("initContainers: [{name: workload, image: a}]"), "spec.workloadContainer.name"},
		{"", pod("volumes: [{name: a, nfs: {server: s}}]"), "spec.podTemplate.spec.volumes[0].nfs"},
		{"", pod("volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}]"), "spec.podTemplate.spec.volumes[a].emptyDir.sizeLimit"},
		{"", pod("hostAliases: [{ip: host-gateway, hostnames: [host]}]"), "spec.podTemplate.spec.hostAliases[host-gateway].ip"},
		{"", pod("hostname: 7"), "spec.podTemplate"},
		{"", "podTemplate: {metadata: {annotations: {a: b}}}", "spec.podTemplate.metadata.annotations.a"},
		{"", "podTemplate: {metadata: {annotations: {frp.byai.io/allow-egress: everywhere}}}", "spec.podTemplate.metadata.annotations"},
	} {
		agent := studio(t, c.container, c.spec)
		if errs := new(Runtime).Check(agent); len(errs) != 1 || errs[0].Field != c.want {
			t.Errorf("%s%s: got %v, want one error for %s", c.container, c.spec, errs, c.want)
		}
		agent.Annotations = nil
		if errs := new(Runtime).Check(agent); errs != nil {
			t.Errorf("%s%s: got %v for a workload that is run by hand", c.container, c.spec, errs)
		}
	}
}

func TestCommandLine(t *testing.T) {
	const (
		both = "Entrypoint: [entry], Cmd: [cmd]"
		ssh  = "services: [{name: ssh, protocol: SSH}]"
	)
	for _, c := range []struct{ container, spec, image, want string }{
		{"", "", both, "entry cmd"},
		{"args: [arg]", "", both, "entry arg"},
		{"command: [own]", "", both, "own"},
		{"args: ['$(B)', '$$(A)', '$(C)', '$(PATH)', '$A', '$(A', $$$$], env: [{name: A, value: a}, {name: B, value: '$(A)$(C)'}, {name: C, value: '$$'}]",
			"", "Env: [PATH=/bin]", "a$(C) $(A) $ $(PATH) $A $(A $$"},
		{"env: [{name: A, value: a}]", "", "Cmd: ['$(A)$$']", "$(A)$$"},
		{"", "podTemplate: {spec: {containers: [{name: workload, command: [patched]}]}}", both, "patched"},
		{"", ssh, both, setup.Program + " --detach -- entry cmd"},
		{"", ssh, "", setup.Program},
		{"", "setup: {}", both, setup.Program},
	} {
		config := must.Get(translate(t, c.container, c.spec, c.image))(t).Config
		if got := strings.Join(slices.Concat(config.Entrypoint, config.Cmd), " "); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestVariablesCannotDoubleWithoutEnd(t *testing.T) {
	env := []corev1.EnvVar{{Name: "V0", Value: "x"}}
	for n := range 64 {
		env = append(env, corev1.EnvVar{Name: fmt.Sprint("V", n+1), Value: fmt.Sprintf("$(V%d)$(V%[1]d)", n)})
	}
	if _, tooLong := newVariables(env); tooLong != "V18" {
		t.Errorf("got %q, want V18", tooLong)
	}
}

func TestUser(t *testing.T) {
	for _, c := range []struct{ security, spec, want string }{
		{"", "", "node:staff"},
		{"runAsUser: 7", "podTemplate: {spec: {securityContext: {runAsUser: 8, runAsGroup: 9}}}", "7:9"},
		{"runAsGroup: 9", "", "node:9"},
		{"runAsNonRoot: true", "", "refused"},
		{"runAsNonRoot: true, runAsUser: 0", "", "refused"},
		{"runAsNonRoot: true, runAsUser: 7", "setup: {}", "7"},
		{"", "setup: {}", "0:0 for node:staff"},
		{"capabilities: {drop: [ALL]}", "setup: {}", "node:staff"},
		{"", "setup: {inspect: true}", inspectUser},
	} {
		got := "refused"
		if options, err := translate(t, "securityContext: {"+c.security+"}", c.spec, "User: 'node:staff', Cmd: [sh]"); err == nil {
			got = options.Config.User
			for _, variable := range options.Config.Env {
				if user, ok := strings.CutPrefix(variable, setup.UserVariable+"="); ok {
					got += " for " + user
				}
			}
		}
		if got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestPrivileges(t *testing.T) {
	for _, c := range []struct {
		security, want string
		isolated       bool
	}{
		{"capabilities: {drop: [ALL], add: [cap_sys_ptrace]}, allowPrivilegeEscalation: false", "false [SYS_PTRACE] [ALL] [no-new-privileges]", true},
		{"capabilities: {drop: [ALL], add: [NET_RAW]}, seccompProfile: {type: Unconfined}", "false [NET_RAW] [ALL] [seccomp=unconfined]", false},
		{"privileged: true", "true [] [] []", false},
	} {
		container := "securityContext: {" + c.security + "}"
		host := must.Get(translate(t, container, "", "Cmd: [sh]"))(t).HostConfig
		got, isolated := fmt.Sprint(host.Privileged, host.CapAdd, host.CapDrop, host.SecurityOpt), podOf(t, container, "").notIsolated() == nil
		if got != c.want || isolated != c.isolated {
			t.Errorf("%v: got %q, isolated: %v", c, got, isolated)
		}
	}
}

func TestChangesThatNeedANewContainer(t *testing.T) {
	base := podOf(t, "", "").digest()
	for _, c := range []struct {
		container, spec string
		needs           bool
	}{
		{"resources: {limits: {cpu: 1, memory: 1Gi}}", "", false},
		{"", "ttl: 1h, sshPublicKeys: [key], services: [{name: web, port: 80, protocol: HTTP}]", false},
		{"", "podTemplate: {metadata: {annotations: {frp.byai.io/allow-egress: 10.0.0.0/8}}}", false},
		{"resources: {limits: {nvidia.com/gpu: 1}}", "", true},
		{"env: [{name: A}]", "", true},
		{"", "storage: [{name: a, size: 1Gi, mountPath: /a}]", true},
		{"", "services: [{name: ssh, protocol: SSH}]", true},
		{"", "busyAbove: 1", true},
		{"", "setup: {repo: r}", true},
		{"", "build: {target: dev}", true},
	} {
		if got := podOf(t, c.container, c.spec).digest() != base; got != c.needs {
			t.Errorf("%v: got %v", c, got)
		}
	}
}

func TestLastLines(t *testing.T) {
	for n, want := range []string{"", "c\n", "\nc\n", "a\n\nc\n", "a\n\nc\n"} {
		if got := string(lastLines([]byte("a\n\nc\n"), int64(n))); got != want {
			t.Errorf("%d: got %q, want %q", n, got, want)
		}
	}
}

func TestReclaimRequest(t *testing.T) {
	const swap = "Filename\n/swapfile\n"
	for _, c := range []struct{ swaps, cgroup, want string }{
		{swap, "0::/docker-abc.scope\n", "/sys/fs/cgroup/docker-abc.scope/memory.reclaim 4096"},
		{swap, "5:cpu:/docker/abc\n4:memory:/docker/abc\n0::/docker/abc\n", "/sys/fs/cgroup/memory/docker/abc/memory.force_empty 0"},
		{swap, "4:memory:/user.slice\n", " "},
		{"Filename\n", "0::/docker-abc.scope\n", " "},
	} {
		root := t.TempDir()
		for name, text := range map[string]string{"proc/swaps": c.swaps, "proc/7/cgroup": c.cgroup, "sys/fs/cgroup/docker-abc.scope/memory.current": "4096\n"} {
			must.Do(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
			must.Do(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
		}
		if file, value := reclaimRequest(root, 7, "abc"); strings.TrimPrefix(file, root)+" "+value != c.want {
			t.Errorf("%v: got %s %s", c, file, value)
		}
	}
}
