package core

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func newPublicKey(comment string) string {
	public, _, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewPublicKey(public) // It takes any Ed25519 key.
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " " + comment
}

func TestKeysReachSSHDThroughTheAgent(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"sshd", "ssh-keygen", "ssh"} {
		rigtest.Need(t, program)
	}
	s := newSite(t)
	root, err := rigtest.Root()
	s.must(err)
	sshd, err := s.rig.NewSSHD()
	s.must(err)
	dir := filepath.Dir(sshd.Server.Args[len(sshd.Server.Args)-1])
	file, own := filepath.Join(dir, "authorized_keys"), newPublicKey("own")+"\n"
	key, err := os.ReadFile(filepath.Join(dir, "user.pub"))
	s.must(err)
	s.must(os.WriteFile(file, []byte(own), 0o600))
	sshd.Server.Args = append(sshd.Server.Args, "-o", "AuthorizedKeysFile="+file) // In place of one with the client's key.
	fileIs := func(want string) {
		t.Helper()
		s.eventually(func() error {
			if text, _ := os.ReadFile(file); regexp.MustCompile(`# For the agent token.*\n`).ReplaceAllString(string(text), "") != want {
				return fmt.Errorf("the file has %q, want %q", text, want)
			}
			return nil
		})
	}
	block := func(keys ...string) string {
		return own + "# BEGIN Warren default/ws-alice-box\n" + strings.Join(keys, "\n") + "\n# END Warren default/ws-alice-box\n"
	}

	s.admin.warren("apply -f "+filepath.Join(root, "deploy/templates/machine.yaml"), "", "created")
	earlier := newPublicKey("laptop")
	s.alice.warren("ssh-key add -", earlier, "SHA256:", "added")
	s.bob.warren("ssh-key add -", newPublicKey("bobs"), "added")
	s.alice.warren("create box -t machine --set sshUser=-x", "", "error: ", "--set sshUser", "login name")
	s.alice.warren(fmt.Sprint("create box -t machine --set sshPort=", sshd.Port), "", "created")
	command := s.Agent(strings.TrimSpace(s.alice.warren("token agent box", ""))).Command()
	command.Args = append(append(command.Args, "--authorized-keys", file, "--", sshd.Server.Program), sshd.Server.Args...)
	_, err = s.rig.Start(command)
	s.must(err)
	fileIs(block(earlier))

	s.alice.await(`200 "phase":"Ready"`, rdeAgent("box"))
	s.alice.warren("describe box", "", "no public port")
	port := s.ports()
	_, err = s.rig.Start(s.CLI.Command("forward", "box/ssh", fmt.Sprint(port), "--token", s.alice.token))
	s.must(err)
	login := func() error {
		_, err := s.rig.Output(sshd.Client("ssh", rig.Loopback(port), "workload", "true"))
		return err
	}
	refused := func() error {
		if err := login(); err == nil || !strings.Contains(err.Error(), "Permission denied") {
			return fmt.Errorf("ssh was not refused: %w", err)
		}
		return nil
	}
	s.eventually(refused)

	// A key arrives while the command sleeps, and does not wake it.
	s.alice.warren("sleep box", "")
	fingerprint := strings.Fields(s.alice.warren("ssh-key add -", string(key), "added"))[0]
	fileIs(block(earlier, strings.TrimSpace(string(key))))
	s.alice.want(`200 "phase":"Sleeping"`, get, rdeAgent("box"), "")
	s.must(login())
	s.alice.warren("ssh-key add -", string(key), "unchanged")
	s.alice.warren("ssh-key list", "", fingerprint, "laptop")
	s.must(s.WaitLog("SSH key added", fingerprint, "by=alice"))

	s.alice.warren("ssh-key add "+filepath.Join(dir, "user"), "", "error: ", "private key, and was not sent")
	s.alice.warren("ssh-key add -", "no-pty "+earlier, "error: ", "no options")
	s.bob.want("404 KeyNotFound", post, "/providers/Warren.Core/removeSshKey?api-version="+restapi.Version, fmt.Sprintf(`{"fingerprint": %q}`, fingerprint))
	s.alice.warren("create box --set webPort=3001", "", "configured")
	s.alice.warren("ssh-key remove "+fingerprint, "", "removed")
	fileIs(block(earlier))
	s.must(refused())
	s.alice.warren("ssh-key remove laptop", "", "removed")
	fileIs(own)
}

func TestKeysAreBoundedAndReachWorkspacesMadeMeanwhile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.admin.warren("apply -f -", webTemplate("web"), "created")
	add := func(want, comment string) {
		s.alice.want(want, post, "/providers/Warren.Core/addSshKey?api-version="+restapi.Version, fmt.Sprintf(`{"publicKey": %q}`, newPublicKey(comment)))
	}
	all := "200"
	for i := range 16 {
		if i%4 == 3 {
			s.alice.want("201", put, workspace(fmt.Sprint("w", i/4)), `{"properties": {"template": "web"}}`)
		}
		add("201", fmt.Sprint("key-", i, "."))
		all += fmt.Sprint(" key-", i, ".")
	}
	add("409 TooManyKeys", "more")
	for i := range 4 {
		s.alice.await(all, rdeAgent(fmt.Sprint("w", i)))
	}
}
