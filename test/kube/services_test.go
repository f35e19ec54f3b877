//go:build e2e && linux

package kube

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// minimalRDEAgent has only the fields that the oldest manifests have.
func minimalRDEAgent(t *testing.T, s *site) {
	w := s.declare(t, s.namespace(t, "minimal", "baseline"), "minimal", `
  owner: alice
  serverUrl: ws://frp-server.kuberde.svc:80/ws
  services:
    - {name: ssh, port: 2222, protocol: TCP}
    - {name: files, port: 3000, protocol: HTTP, access: public}
  workloadContainer:
    image: $IMAGE
    env: [{name: SERVICES, value: ssh files}, {name: AUTHORIZED_KEY, value: $KEY}]`)
	w.awaitServing(t)

	// With no load balancer, the chart's notes forward the port instead.
	local := must.Get(s.rig.Ports(1))(t)
	s.portForward(t, "-n", releaseNamespace, "port-forward", "deployment/"+release+"-gateway", fmt.Sprint(local, ":", w.status(t).Service("ssh").Port))
	ssh := w.openSSH("ssh", local, s.keyFile, "workspace", "hostname")
	ssh.Args = append([]string{"-o", "HostName=127.0.0.1"}, ssh.Args...) // The first value counts.
	must.Do(t, equal("sshd's host", s.run(t, ssh), "minimal\n"))
}

// studio is a day's work in one pod with sshd, a file server and code-server.
func studio(t *testing.T, s *site) {
	namespace := s.namespace(t, "team-a", "baseline")
	s.kubectl(t, "create", "secret", "generic", "studio-token", "-n", namespace, "--from-literal", "token="+rand.Text())
	w := s.declare(t, namespace, "studio", `
  owner: alice
  serverUrl: ws://frp-server.kuberde.svc:80/ws
  authSecret: studio-token
  ttl: 30m
  services:
    - {name: ssh, port: 2222, protocol: TCP, externalPort: 2222}
    - {name: files, port: 3000, protocol: HTTP, access: public}
    - {name: coder, port: 8080, protocol: HTTP}
  workloadContainer:
    image: $IMAGE
    resources: {requests: {cpu: 100m}}
    ports: [{containerPort: 2222, name: ssh}]`)
	a, pod := w.ready(t), w.pod(t)
	must.Do(t, mentions(s.kubectl(t, "get", "rdeagents", "-n", namespace), "studio", "alice", "Ready", "localhost:2222", "files.user-alice-studio.localhost"))
	keysFollowChanges(t, w)

	files, coder := a.Service("files").HTTPSURL, a.Service("coder").HTTPSURL
	upload := make([]byte, 4<<20)
	rand.Read(upload)
	upload = fmt.Appendf(nil, "%x", upload)
	s.run(t, w.openSSH("scp", 2222, s.keyFile, must.Get(s.rig.WriteFile("upload", upload))(t), "workspace:files/"))
	if got := must.Get(fetch(t.Context(), s.web, files+"/upload", "", http.StatusOK))(t); got != string(upload) {
		t.Errorf("scp sent %d bytes, and the file server returned %d others", len(upload), len(got))
	}

	alice := must.Get(s.cli.Token("user", "alice"))(t)
	must.Get(fetch(t.Context(), s.web, coder, "", http.StatusUnauthorized))(t)
	must.Get(fetch(t.Context(), s.web, coder, must.Get(s.cli.Token("user", "bob"))(t), http.StatusForbidden))(t)
	editor := openEditor(t, s.web, coder, alice)
	sshAlive := w.session(t)
	othersCarryOn := func() {
		t.Helper()
		sshAlive()
		must.Do(t, editor.Ping(t.Context()))
		must.Do(t, w.checkSSH(2222, s.keyFile))
		must.Get(fetch(t.Context(), s.web, coder+"/healthz", alice, http.StatusOK))(t)
		w.expectSamePod(t, pod)
	}

	t.Log("stopping and starting one service")
	w.shell(t, "service stop files")
	w.await(t, func(a rig.RDEAgent) error {
		return errors.Join(equal("the phase", a.Status.Phase, "Ready"), equal("the state of files", a.Service("files").State, "NotListening"))
	})
	must.Get(fetch(t.Context(), s.web, files, "", http.StatusBadGateway))(t)
	othersCarryOn()
	w.shell(t, "service start files")
	w.awaitServing(t)
	othersCarryOn()

	t.Log("adding and removing services")
	w.shell(t, "service start docs")
	w.patch(t, "add", "/spec/services/-", `{"name": "docs", "port": 3001, "protocol": "HTTP", "access": "public"}`)
	w.patch(t, "add", "/spec/services/-", `{"name": "admin", "port": 2222, "protocol": "TCP", "externalPort": 22}`)
	a = w.ready(t)
	eventually(t, "the new services", func() error {
		return errors.Join(w.checkFiles(t, a.Service("docs").HTTPSURL), w.checkSSH(22, s.keyFile))
	})
	othersCarryOn()
	w.patch(t, "remove", "/spec/services/3", "null")
	eventually(t, "the end of docs", func() error {
		_, err := fetch(t.Context(), s.web, a.Service("docs").HTTPSURL, "", http.StatusNotFound)
		return err
	})
	othersCarryOn()
}

// keysFollowChanges gives a workspace without keys one, and then the owner's
// in its place.
func keysFollowChanges(t *testing.T, w workspace) {
	guestFile, guest := w.newKey(t)
	refused := func(keyFile string) error {
		return mentions(fmt.Sprint(w.checkSSH(2222, keyFile)), "Permission denied")
	}
	eventually(t, "sshd to refuse an unknown key", func() error { return refused(guestFile) })
	w.patch(t, "add", "/spec/sshPublicKeys", fmt.Sprintf("[%q]", guest))
	eventually(t, "the first key", func() error { return w.checkSSH(2222, guestFile) })
	w.patch(t, "replace", "/spec/sshPublicKeys", fmt.Sprintf("[%q]", w.publicKey))
	eventually(t, "the second key", func() error { return w.checkSSH(2222, w.keyFile) })
	must.Do(t, refused(guestFile))
}

// fiveWorkspaces have the same three services on the same ports of their pods.
func fiveWorkspaces(t *testing.T, s *site) {
	all := s.declareMany(t, s.namespace(t, "five", "baseline"), "five", 5, sshAndFiles+`
    - {name: admin, port: 2222, protocol: TCP, access: public}`+smallContainer)
	addresses := map[string]bool{}
	for _, w := range all {
		w.awaitServing(t)
		a := w.status(t)
		eventually(t, "the second port of "+w.name, func() error { return w.checkSSH(a.Service("admin").Port, s.keyFile) })
		for _, service := range a.Status.Services {
			addresses[fmt.Sprint(service.Port, service.URL)] = true
		}
	}
	must.Do(t, equal("the number of different addresses", len(addresses), 15))
}

// declareMany applies n RDEAgents at once.
func (s *site) declareMany(t *testing.T, namespace, prefix string, n int, spec string) []workspace {
	t.Helper()
	var all []workspace
	var manifests []string
	for i := range n {
		all = append(all, workspace{s, namespace, fmt.Sprint(prefix, i)})
		manifests = append(manifests, all[i].manifest(spec))
	}
	s.apply(t, namespace, strings.Join(manifests, "---\n"))
	return all
}
