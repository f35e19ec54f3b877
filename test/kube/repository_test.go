//go:build e2e && linux

package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
)

// repositoryTemplate is the built-in default with the tests' images, which run as a user other than root.
const repositoryTemplate = `
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: default, labels: {` + restapi.TeamLabel + `: green}}
spec:
  allow: {repositories: ["*"], images: [$WORKSPACE, $PEER], builds: true, sidecars: {count: 1, cpu: 1, memory: 1Gi}, volumeSize: 1Gi}
  workload:
    busyAbove: 200m
    services: [{name: ssh, protocol: SSH}]
    setup: {home: /workspaces/.home}
    storage: [{name: home, size: 1Gi, mountPath: /workspaces}]
    podTemplate: {spec: {terminationGracePeriodSeconds: 2}} # The sidecar ignores SIGTERM.
    workloadContainer:
      image: $WORKSPACE
      resources: {requests: {cpu: 100m}}
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`

// gitServer serves one repository at git://git.NAMESPACE.svc.cluster.local/shop.
const gitServer = `
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  devcontainer.json: |
    {
      // The database is a sidecar.
      "dockerComposeFile": "compose.yml", "service": "app", "workspaceFolder": "/src",
      "initializeCommand": "true",
      "remoteEnv": {"STAGE": "first"},
      "postCreateCommand": "echo $STAGE >>created; echo the shop is set up",
    }
  compose.yml: |
    services:
      app: {image: $WORKSPACE, command: sleep infinity, volumes: ["..:/src"], environment: {PRICE: $$(HOME)}}
      db: {image: $PEER, command: serve, volumes: ["data:/data"]}
    volumes: {data: }
---
apiVersion: v1
kind: Pod
metadata: {name: git, labels: {app: git}}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: shop, configMap: {name: shop}}]
  containers:
    - name: git
      image: $WORKSPACE
      command:
        - sh
        - -ec
        - |
          mkdir -p /tmp/shop/.devcontainer; cd /tmp/shop; cp /shop/* .devcontainer
          git init -qb main; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first
          exec git daemon --export-all --base-path=/tmp
      volumeMounts: [{name: shop, mountPath: /shop}]
      startupProbe: {tcpSocket: {port: 9418}, periodSeconds: 1, failureThreshold: 300} # A slow answer later must not cost it its Service.
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
---
apiVersion: v1
kind: Service
metadata: {name: git}
spec: {selector: {app: git}, ports: [{port: 9418}]}`

// warren runs the command, and returns all that it prints. Unlike rig.CLI, it waits as long as a cluster may need.
func (s *site) warren(t *testing.T, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*clusterTimeout)
	defer cancel()
	command := s.cli.Command(args...)
	command.Stdin = stdin
	out, err := s.rig.Cmd(ctx, command).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("warren %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// fromRepository takes a user from a repository to a shell, and on to deleting it all.
func fromRepository(t *testing.T, s *site) {
	w := workspace{s, s.namespace(t, "repository", "restricted"), "ws-erin-shop"}
	must.Do(t, s.cli.Apply(fmt.Sprintf("apiVersion: frp.byai.io/v1beta1\nkind: Team\nmetadata: {name: green}\nspec: {members: [erin], namespaces: [%s]}", w.namespace)))
	s.apply(t, w.namespace, strings.NewReplacer("$WORKSPACE", image("workspace:1"), "$PEER", image("peer:1")).Replace(repositoryTemplate+"\n---"+gitServer))
	s.readyPods(t, w.namespace, "app=git", 1)
	eventually(t, "the template", func() error { return mentions(s.kubectl(t, "get", "workspacetemplates", "-n", w.namespace), "true") })

	erin, secret := *s, rand.Text()
	erin.cli.Env = append([]string{"WARREN_TOKEN=" + must.Get(s.cli.Token("user", "erin"))(t), "WARREN_NAMESPACE=" + w.namespace, "WARREN_TEAM=green"}, s.cli.Env...)
	warren := func(args ...string) string { return must.Get(erin.warren(t, "", args...))(t) }
	shell := func(script string) string { return warren("ssh", "shop", "--", script) }
	must.Get(erin.warren(t, secret, "secret", "set", "API_KEY"))(t)

	created := warren("create", "shop", "--repo", "git://git."+w.namespace+".svc.cluster.local/shop", "--secret", "API_KEY")
	must.Do(t, mentions(created, "devcontainer.json:4: initializeCommand"))
	must.Do(t, equal("the shell", shell(`echo $(id -u) $PWD $HOME $(git log --format=%s) $(cat created) $PRICE $API_KEY`),
		"1000 /workspaces/shop /workspaces/.home first first $(HOME) "+secret))
	eventually(t, "the sidecar, by its name", func() error {
		_, err := erin.warren(t, "", "ssh", "shop", "--", "wget -qO- http://db:8080")
		return err
	})
	must.Do(t, mentions(warren("logs", "shop"), "the shop is set up"))
	objects := s.kubectl(t, "get", "rdeagents,deployments,pods,configmaps", "-n", w.namespace, "-o", "yaml")
	must.Do(t, equal("whether a spec or a log has the secret", strings.Contains(objects+warren("logs", "shop"), secret), false))

	// A rebuild reads the user's own edits.
	shell(`echo draft >~/draft; sed -i 's/"first"/"second"/' .devcontainer/devcontainer.json; sed -i 's/PRICE: [^}]*/PRICE: 2/' .devcontainer/compose.yml`)
	warren("restart", "--rebuild", "shop")
	must.Do(t, equal("the shell after a rebuild", shell(`echo $(cat created ~/draft) $PRICE`), "first second draft 2"))

	shell(`echo FROM scratch >.devcontainer/Dockerfile; echo '{"build": {"dockerfile": "Dockerfile"}}' >.devcontainer/devcontainer.json`)
	refusal, err := erin.warren(t, "", "restart", "--rebuild", "shop")
	must.Do(t, errors.Join(equal("whether a build is refused", err != nil, true), mentions(refusal, "builds nothing on Kubernetes", "devcontainer build")))
	eventually(t, "a way in to the files", func() error {
		draft, err := erin.warren(t, "", "ssh", "shop", "--", "cat ~/draft")
		return errors.Join(err, mentions(draft, "draft"))
	})

	claims := func() int {
		return len(must.Get(s.core().PersistentVolumeClaims(w.namespace).List(t.Context(), metav1.ListOptions{}))(t).Items)
	}
	must.Do(t, equal("the number of claims", claims(), 2))
	warren("delete", "shop", "--volumes")
	eventually(t, "the claims to go", func() error { return equal("their number", claims(), 0) })
}

// builtInSSH serves a shell beside an image's own entry point, which keeps its postStart hook.
func builtInSSH(t *testing.T, s *site) {
	w := s.declare(t, s.namespace(t, "beside", "baseline"), "beside", `
  owner: alice
  serverUrl: ws://frp-server.kuberde.svc:80/ws
  services: [{name: ssh, protocol: SSH}, {name: files, port: 3000, protocol: HTTP}]
  workloadContainer:
    image: $IMAGE
    env: [{name: SERVICES, value: files}]
    lifecycle: {postStart: {exec: {command: [sh, -c, echo hooked >/tmp/hook]}}}`)
	w.ready(t)
	must.Do(t, equal("the shell", must.Get(s.warren(t, "", "ssh", "-n", w.namespace, w.name, "--", "echo $SERVICES $(cat /tmp/hook /home/dev/files/host)"))(t), "files hooked beside"))
}
