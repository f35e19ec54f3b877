package developer

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// checkSleepingWorkspace has ssh, scp and rsync each wake a workspace.
func checkSleepingWorkspace(s *installation) {
	t := s.t
	rigtest.Need(t, "rsync")
	alice := s.developer("alice")
	const own = "Host *\r\n  User nobody-at-all\r\n  ProxyCommand false\r\n  StrictHostKeyChecking ask"
	write(t, alice.sshConfig, own)
	w := alice.workspace("studio", false)
	alice.putStudioToSleep()
	expectContains(t, s.output(alice.Command("config-ssh")), "ssh studio\n")
	alice.awaitKey(w)

	shell := alice.openssh("ssh", "studio")
	shell.Stdin = "id -un; exit 7\n"
	result := s.run(shell)
	rigtest.Expect(t, "the shell's exit status", result.Code, 7)
	expectContains(t, result.Stdout, loginName(t)+"\n")
	expectContains(t, result.Stderr, "warren: Waking the workload", "warren: Connected")
	rigtest.Expect(t, "a word about host keys", strings.Contains(result.Stderr, "known hosts"), false)

	here, there := t.TempDir(), t.TempDir()
	var large strings.Builder
	for large.Len() < 3<<20 { // More than the connection's window.
		large.WriteString(rand.Text())
	}
	write(t, filepath.Join(here, "src", "large"), large.String())
	alice.putStudioToSleep()
	s.output(rig.Command{Program: "rsync", Args: []string{"-a", "-e", "ssh -F '" + alice.sshConfig + "'", here + "/src", "studio:" + there}})
	rigtest.Expect(t, "what rsync copied", read(t, filepath.Join(there, "src", "large")), large.String())

	alice.putStudioToSleep()
	s.output(alice.openssh("scp", "studio:"+there+"/src/large", here+"/back"))
	rigtest.Expect(t, "what scp copied", read(t, filepath.Join(here, "back")), large.String())

	installed := read(t, alice.sshConfig)
	s.output(alice.Command("config-ssh"))
	rigtest.Expect(t, "the file after a second run", read(t, alice.sshConfig), installed)
	s.output(alice.Command("config-ssh", "--remove"))
	rigtest.Expect(t, "the file without the block", read(t, alice.sshConfig), own)
}

func TestSleepingWorkspace(t *testing.T) {
	t.Parallel()
	checkSleepingWorkspace(up(t))
}

func TestHostNames(t *testing.T) {
	t.Parallel()
	s := up(t)
	alice, bob := s.developer("alice"), s.developer("bob")
	s.output(alice.Command("config-ssh"))
	s.output(bob.Command("config-ssh"))
	hostName := func(p *developer, name string) string {
		_, rest, _ := strings.Cut(s.output(p.openssh("ssh", "-G", name)), "\nhostname ")
		return strings.Fields(rest)[0]
	}

	alice.awaitKey(alice.workspace("later", false))
	rigtest.Expect(t, "a later workspace's answer", s.output(alice.openssh("ssh", "later.warren", "echo hello")), "hello\n")
	rigtest.Expect(t, "its plain name from then on", hostName(alice, "later"), "alice.later.warren")

	must.Do(t, s.admin.Apply(rig.Manifest("build", "alice", tcp("ssh", 22, "bob"))))
	s.waitPhase("build", "Pending")
	write(t, alice.sshConfig, "Host build\n  HostName build.example\n"+read(t, alice.sshConfig))
	expectContains(t, s.output(alice.Command("config-ssh")), "ssh build.warren", "another host named build")
	rigtest.Expect(t, "alice's own host", hostName(alice, "build"), "build.example")
	rigtest.Expect(t, "her workload of that name", hostName(alice, "build.warren"), "alice.build.warren")

	write(t, bob.sshConfig, read(t, bob.sshConfig)+"Host *.warren\n  ForwardAgent yes\n")
	expectContains(t, s.output(bob.openssh("ssh", "-G", "alice.build.warren")), "user-alice-build/ssh", "forwardagent no")
	for _, name := range []string{"build", "build.warren", "alice.build"} {
		rigtest.Expect(t, "what bob's "+name+" leads to", strings.Contains(s.output(bob.openssh("ssh", "-G", name)), "proxycommand"), false)
	}
	s.expectFailure(bob.Command("ssh", "build", "-n", "his"), "OWNER.NAME", "alice.build")
	s.expectFailure(alice.Command("config-ssh", "--token", alice.token), "--token", "warren login")
}

func TestWarrenSSH(t *testing.T) {
	t.Parallel()
	s := up(t)
	alice := s.developer("alice")
	w := alice.workspace("studio", true)

	// The test stands in for a kubelet that is slow to deliver the key.
	first := s.start(alice.Command("ssh", "studio", "--", "echo", "let in"))
	must.Do(t, first.WaitLog("Waiting for your new key"))
	write(t, w.AuthorizedKeys, s.output(rig.Command{Program: "ssh-keygen", Args: []string{"-y", "-f", filepath.Join(alice.home, ".warren", "ssh", "id_ed25519")}}))
	must.Do(t, first.WaitLog("let in"))

	rigtest.Expect(t, "the command's exit status", s.run(alice.Command("ssh", "studio", "--", "exit 9")).Code, 9)
	expectContains(t, s.output(alice.Command("ssh", "studio", "-o", "RequestTTY=force", "--", "tty")), "/dev/")

	// A port that is not a service is forwarded through ssh.
	local := s.port()
	s.start(alice.Command("forward", fmt.Sprint("studio/", s.serve(count)), fmt.Sprint(local)))
	must.Do(t, rig.Poll(rig.Timeout, func() error { return checkCount(rig.Loopback(local)) }))

	// Her own key is all that this sshd takes now, and her token is in no file.
	write(t, w.AuthorizedKeys, "")
	s.expectFailure(alice.Command("ssh", "studio", "--", "true"), "Permission denied")
	write(t, filepath.Join(alice.home, ".ssh", "id_ed25519"), read(t, w.Key))
	write(t, filepath.Join(alice.home, ".warren", "config"), "")
	out := s.output(alice.Command("ssh", "studio", "--server", s.server, "--token", alice.token, "--ca-file", s.userGateway.CAFile, "--", "echo", "own key"))
	rigtest.Expect(t, "the answer", out, "own key\n")
}
