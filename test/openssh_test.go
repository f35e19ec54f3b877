package test

import (
	"fmt"
	"os"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

type sshd struct {
	*install
	*rig.SSHD
}

func startSSHD(in *install) *sshd {
	in.t.Helper()
	s := prepareSSHD(in)
	must.Do(in.t, in.start(s.SSHD.Server).WaitLog("Server listening"))
	return s
}

func prepareSSHD(in *install) *sshd {
	in.t.Helper()
	for _, program := range []string{"sshd", "ssh-keygen", "ssh"} {
		rigtest.Need(in.t, program)
	}
	server, err := in.rig.NewSSHD()
	must.Do(in.t, err)
	return &sshd{in, server}
}

// A session is an ssh that runs cat.
type session struct{ stdin, stdout *os.File }

func (s *sshd) session(addr string) session {
	t := s.t
	t.Helper()
	theirIn, stdin, err := os.Pipe()
	must.Do(t, err)
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	must.Do(t, err)
	defer theirOut.Close()
	cmd := s.rig.Cmd(t.Context(), s.Client("ssh", addr, "workload", "cat"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirIn, theirOut, t.Output()
	must.Do(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test has killed it.
		stdin.Close()
		stdout.Close()
	})
	shell := session{stdin, stdout}
	must.Do(t, shell.echo(rig.Timeout))
	return shell
}

func (s session) echo(timeout time.Duration) error {
	if err := s.stdout.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if err := checkDelivery(s.stdin, s.stdout); err != nil {
		return fmt.Errorf("in the ssh session: %w", err)
	}
	return nil
}
