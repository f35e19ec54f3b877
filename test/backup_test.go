package test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const backedUpTemplate = `apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: web}
spec:
  workload:
    services: [{name: web, port: 3000, protocol: HTTP}]
`

func warrend(args ...string) rig.Command { return rig.Command{Program: "warrend", Args: args} }

func (in *install) warrend(args ...string) string {
	in.t.Helper()
	out, err := in.rig.Output(warrend(args...))
	must.Do(in.t, err)
	return out
}

// populate fills an installation, and returns a check that all of that works.
func populate(in *install) (works func()) {
	t := in.t
	// This leaves a gap in the allocated ports, which a fresh allocation would close.
	gone := in.declare(echoService(t))
	w := in.expose(echoService(t), privateHTTP("web", serveText(t, "web")))
	in.warren("delete", gone.name)
	alice, revoked := in.token("user", "alice"), in.token("user", "alice")
	in.token("revoke", revoked)
	must.Do(t, in.cli.Apply(backedUpTemplate))
	in.warren("create", "studio", "--template", "web", "--token", alice)
	// This trusts only the present CA.
	client, addr := in.client(), w.addr("echo")
	return func() {
		rigtest.Eventually(t, echoes(addr))
		rigtest.Eventually(t, func() error {
			return fetch(t.Context(), client, w.httpsURL("web"), "Warren-Token", alice).hasBody("web")
		})
		must.Do(t, fetch(t.Context(), client, w.httpsURL("web"), "Warren-Token", revoked).hasStatus(http.StatusUnauthorized))
		mentions(t, in.warren("get", "workspaces", "--token", alice), "studio", "Succeeded")
		in.warren("create", "another", "--template", "web", "--token", alice)
	}
}

func TestBackupOfARunningMachine(t *testing.T) {
	t.Parallel()
	in := up(t)
	works := populate(in)
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	dir, file := in.entry.Dir, filepath.Join(t.TempDir(), "backup.gz")
	in.warrend("backup", "--data-dir", dir, file)
	info, err := os.Stat(file)
	must.Do(t, err)
	rigtest.Expect(t, "the backup's mode", info.Mode(), 0o600)
	refused(t, in.rig, warrend("backup", "--data-dir", dir, file), "exists")
	refused(t, in.rig, warrend("restore", "--data-dir", dir, file), "in use")

	// The agent gets ahead of the backup.
	must.Do(t, s.postLine("web", nonce()))
	s.waitAsleep()
	later := in.declare(echoService(t))
	in.token("revoke", "--user", "bob")
	bob := in.token("user", "bob")
	in.entry.Kill()
	refused(t, in.rig, warrend("restore", "--data-dir", dir, file), "installation here already")
	must.Do(t, os.RemoveAll(dir))
	in.warrend("restore", "--data-dir", dir, file)
	must.Do(t, in.entry.Start())

	works()
	rigtest.Eventually(t, func() error { return s.postLine("web", nonce()) })
	s.waitAsleep()
	refused(t, in.rig, in.cli.Command("get", later.name), "not found")
	in.warren("get", "workspaces", "--token", bob)
	in.token("revoke", "--user", "bob")
	refused(t, in.rig, in.cli.Command("get", "workspaces", "--token", bob), "revoked")
}

// The state goes from one etcd through a data directory, which is not running, to another.
func TestBackupOfReplicas(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	works := populate(in)
	control, dir := in.cluster.ControlPlanes[0], t.TempDir()
	endpoints := &control.Command.Args[slices.Index(control.Command.Args, "--etcd-endpoints")+1]
	empty, err := in.rig.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	refused(t, in.rig, warrend("backup", "--etcd-endpoints", empty.URL, "-"), "no installation")

	pipe := func(from, to string) {
		restore := warrend("restore", to, "-")
		restore.Stdin = in.warrend("backup", from, "-")
		_, err := in.rig.Output(restore)
		must.Do(t, err)
	}
	pipe("--etcd-endpoints="+*endpoints, "--data-dir="+dir)
	pipe("--data-dir="+dir, "--etcd-endpoints="+empty.URL)

	control.Kill()
	*endpoints = empty.URL
	must.Do(t, control.Start())
	for _, g := range in.gateways() {
		g.Kill()
		must.Do(t, g.Start())
	}
	works()
}

func TestBadBackupsAreRefused(t *testing.T) {
	t.Parallel()
	r, dir := rigtest.New(t), filepath.Join(t.TempDir(), "data")
	pack := func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, text)
		must.Do(t, w.Close())
		return packed.String()
	}
	whole := pack(`{"warrenBackup": 1, "etcd": []}`)
	for content, want := range map[string]string{
		"":                                       "not a Warren backup",
		pack("a tar file"):                       "not a Warren backup",
		whole[:len(whole)-3]:                     "incomplete",
		whole:                                    "no installation",
		pack(`{"warrenBackup": 2, "etcd": "x"}`): "newer",
		pack(`{"warrenBackup": 1, "etcd": [{"key": "/warren/format", "value": "Mg=="}]}`): "newer",
		pack(`{"warrenBackup": 1, "kubernetes": {}}`):                                     "--kubernetes",
	} {
		refused(t, r, warrend("restore", "--data-dir", dir, writeFile(t, r, "backup.gz", content)), want)
	}
	refused(t, r, warrend("backup", "--data-dir", dir, "-"), "not a Warren data directory")
	refused(t, r, warrend("backup", "--data-dir", dir, "--kubernetes", "-"), "only one")
	_, err := os.Stat(dir)
	rigtest.Expect(t, "the directory's absence", os.IsNotExist(err), true)
}
