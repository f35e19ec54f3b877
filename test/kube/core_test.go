//go:build e2e && linux

package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
)

// sshdTemplate replaces a built-in template, with an image that brings its own sshd and IDE.
const sshdTemplate = `
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: python, labels: {` + restapi.TeamLabel + `: blue}}
spec:
  parameters:
    - {name: cpu, type: number, default: 1, minimum: 0.25, maximum: 8}
    - {name: idle, type: string, default: 30m, enum: [15m, 30m]}
    - {name: sshKey, type: string, default: "", maxLength: 2048}
  workload:
    ttl: ${{ idle }}
    autoPorts: 0
    services:
      - {name: ssh, port: 2222, protocol: TCP, access: public}
      - {name: files, port: 3000, protocol: HTTP}
      - {name: coder, port: 8080, protocol: HTTP}
    sshPublicKeys: ["${{ sshKey }}"]
    workloadContainer:
      image: $IMAGE
      resources: {requests: {cpu: 250m}, limits: {cpu: "${{ cpu }}"}}
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    storage: [{name: home, size: 1Gi, mountPath: /home/dev}]
    podTemplate: {spec: {securityContext: {fsGroup: 1000}}}`

// selfService takes a user who has no kubectl from a template to a workspace
// with a database, which the example controller makes in a pod of its own.
func selfService(t *testing.T, s *site) {
	namespace := s.namespace(t, "self", "restricted")
	must.Do(t, s.cli.Apply(fmt.Sprintf("apiVersion: frp.byai.io/v1beta1\nkind: Team\nmetadata: {name: blue}\nspec: {members: [carol], namespaces: [%s]}", namespace)))
	token := must.Get(s.cli.Token("user", "carol"))(t)
	warren := func(args ...string) (string, error) {
		result, err := s.cli.Run(append(args, "--team", "blue", "-n", namespace, "--token", token)...)
		if result.Code != 0 {
			err = errors.Join(err, errors.New(result.Stderr))
		}
		return result.Stdout + result.Stderr, err
	}
	template := strings.Replace(sshdTemplate, "$IMAGE", image("workspace:1"), 1)
	accepted := func(want string) {
		eventually(t, "the template's status", func() error {
			return mentions(s.kubectl(t, "get", "workspacetemplates", "-n", namespace), want)
		})
	}
	s.apply(t, namespace, strings.Replace(template, "${{ idle }}", "${{ idel }}", 1))
	accepted(`spec.workload.ttl: the template has no parameter "idel"`)
	s.apply(t, namespace, template)
	accepted("true")
	databases := s.startExampleController(t)

	must.Do(t, mentions(must.Get(warren("create", "studio", "--template", "python", "--set", "cpu=2", "--set", "sshKey="+s.publicKey))(t),
		"s  ", "workspace/studio created", "coder.user-carol-studio"))
	w := workspace{s, namespace, "ws-carol-studio"}
	status, pod := w.ready(t), w.pod(t)
	must.Do(t, equal("its cores", pod.Spec.Containers[0].Resources.Limits.Cpu().String(), "2"))
	must.Do(t, equal("its host name", w.shell(t, "echo draft >files/note; hostname"), "studio"))
	must.Do(t, equal("the file", must.Get(fetch(t.Context(), s.web, status.Service("files").HTTPSURL+"/note", token, http.StatusOK))(t), "draft"))
	must.Get(fetch(t.Context(), s.web, status.Service("coder").HTTPSURL+"/healthz", token, http.StatusOK))(t)

	s.apply(t, namespace, strings.NewReplacer("cpu: 250m", "cpu: 200m", "  workload:", "  sharing: {extraPorts: 1}\n  workload:").Replace(template))
	database := restapi.ResourcePath("blue", namespace, "Example.Data/databases", "notes")
	call := func(want int, method, path, body string) (string, error) {
		request := must.Get(http.NewRequestWithContext(t.Context(), method, "https://localhost"+path+"?api-version=2027-01-15", strings.NewReader(body)))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := s.web.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		return string(text), errors.Join(err, equal("the status with "+string(text), response.StatusCode, want))
	}
	must.Get(call(http.StatusCreated, http.MethodPut, database, `{"properties": {"workspace": "studio", "schema": "create table if not exists t (x)"}}`))(t)
	eventually(t, "the database", func() error {
		text, err := call(http.StatusOK, http.MethodGet, database, "")
		return errors.Join(err, mentions(text, "Succeeded", `"bytes"`))
	})
	must.Do(t, mentions(must.Get(call(http.StatusOK, http.MethodPost, database+"/query", `{"sql": "insert into t values (?) returning x", "arguments": ["hi"]}`))(t), `[["hi"]]`))
	must.Do(t, mentions(must.Get(call(http.StatusBadRequest, http.MethodPost, database+"/query", `{"sql": "attach '/data/other.db' as o"}`))(t), "not authorized"))
	must.Do(t, mentions(databases(), ".db"))

	// A key and a share reach the running pod.
	keyFile, _ := s.newKey(t)
	login := func() error {
		_, err := s.rig.Output(w.openSSH("ssh", status.Service("ssh").Port, keyFile, "workspace", "true"))
		return err
	}
	must.Do(t, mentions(fmt.Sprint(login()), "Permission denied"))
	must.Get(warren("ssh-key", "add", keyFile+".pub"))(t)
	eventually(t, "the owner's key", login)
	guest := must.Get(s.cli.Token("user", "dave"))(t)
	guestGets := func(url string, want int) {
		eventually(t, "the share", func() error {
			_, err := fetch(t.Context(), s.web, url, guest, want)
			return err
		})
	}
	note := status.Service("files").HTTPSURL + "/note"
	guestGets(note, http.StatusForbidden)
	must.Get(warren("share", "studio/files", "--with", "dave"))(t)
	guestGets(note, http.StatusOK)
	w.shell(t, "httpd -p 127.0.0.1:5173 -h files </dev/null >/dev/null 2>&1")
	must.Get(warren("share", "studio", "5173", "--with", "dave"))(t)
	guestGets(strings.Replace(note, "files", "port-5173", 1), http.StatusOK)
	_, err := warren("share", "studio", "5174")
	must.Do(t, mentions(fmt.Sprint(err), "allows 1 extra ports"))
	must.Get(warren("unshare", "studio", "5173", "--remove"))(t) // Nothing will listen there in the next pod.

	// The template's change has waited for this.
	w.expectSamePod(t, pod)
	must.Get(warren("restart", "studio"))(t)
	eventually(t, "the template's change", func() error {
		return equal("its request", w.pod(t).Spec.Containers[0].Resources.Requests.Cpu().String(), "200m")
	})
	w.ready(t)
	must.Do(t, equal("the file", w.shell(t, "cat files/note"), "draft"))
	must.Do(t, login())
	guestGets(note, http.StatusOK)

	must.Do(t, mentions(must.Get(warren("delete", "studio"))(t), "workspace/studio deleted"))
	eventually(t, "the database to go with it", func() error {
		_, err := call(http.StatusNotFound, http.MethodGet, database, "")
		return errors.Join(err, equal("the files", databases(), "[]"))
	})
	s.kubectl(t, "delete", "workspacetemplate", "python", "-n", namespace)
	eventually(t, "the built-in template to come back", func() error { return mentions(must.Get(warren("get", "template", "python"))(t), "(built in)") })
	must.Get(s.cli.Output("delete", "provider", "Example.Data"))(t)
}

// startExampleController follows docs/guides/controllers.md. It returns a function that lists the controller's files.
func (s *site) startExampleController(t *testing.T) (files func() string) {
	namespace := s.namespace(t, "databases", "restricted")
	example := func(name string) string {
		return string(must.Get(os.ReadFile(source(t, "examples/controller/"+name)))(t))
	}
	must.Do(t, s.cli.Apply(strings.Replace(example("provider.yaml"), ".databases.svc", "."+namespace+".svc", 1)))
	s.kubectl(t, "create", "secret", "generic", "databases", "-n", namespace, "--from-literal", "token="+must.Get(s.cli.Token("provider", "Example.Data"))(t))
	s.apply(t, namespace, strings.NewReplacer("databases:1", image("databases:1"), "warren:0.1.0", image("warren:1")).Replace(example("kubernetes.yaml")))
	eventually(t, "the provider", func() error { return mentions(must.Get(s.cli.Output("get", "providers"))(t), "databases", " Ready") })
	return func() string {
		return strings.TrimSpace(s.kubectl(t, "exec", "-n", namespace, "deployment/databases", "-c", "controller", "--",
			"/python/bin/python", "-c", "import os; print(os.listdir('/data'))"))
	}
}
