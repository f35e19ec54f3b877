// Package ssh measures Warren's SSH server beside OpenSSH's, with the same client and the same tunnel.
package ssh

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/shell"
	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// These are the servers.
const (
	openSSH   = "openssh"
	container = "built-in"
	inAgent   = "agent-ssh"
)

// Suite is the ssh suite.
var Suite = harness.Suite{Name: "ssh", Rows: []string{"copy", "keystroke"}, Systems: []string{openSSH, container, inAgent}, Run: run}

// bytesPerSecond turns the option -seconds into the size of the file.
const bytesPerSecond = 200e6

var (
	upload    = report.Rate("scp to the workload", "MB/s")
	download  = report.Rate("scp from the workload", "MB/s")
	keystroke = report.Cost("echo of a keystroke", "µs")
)

// A server is reached as the host "workload" of its own client configuration.
type server struct {
	out     report.Column
	options []string
}

func run(b *harness.Bench) {
	size := int64(b.Duration.Seconds() * bytesPerSecond)
	b.Paragraph("OpenSSH's client with its default ciphers, through `warren connect`, a gateway and an agent. The file has %d MB. "+
		"`%s` serves at the far end of the link, as in a container, and `%s` is `warren-agent --ssh`.", size/1e6, container, inAgent)
	table := &report.Table{Base: openSSH}
	names := b.Systems.Select(openSSH, container, inAgent)
	b.EachRound(func(t *harness.Trial, round int) {
		in, file := t.Install(1, 1), filepath.Join(t.Dir, "file")
		f := must.Get(os.Create(file))(t)
		must.Get(io.CopyN(f, rand.Reader, size))(t)
		must.Do(t, f.Close())
		for _, name := range harness.Rotated(names, round) {
			s := start(t, in, name, table.Column(name))
			if b.Rows.Has("copy") {
				s.out.Add(upload, float64(size)/1e6/s.copy(t, file, "workload:", ""))
				s.out.Add(download, float64(size)/1e6/s.copy(t, file, "", "workload:"))
			}
			if b.Rows.Has("keystroke") {
				s.out.AddPercentiles(keystroke, s.typeKeys(t, b.Duration))
			}
		}
	})
	for _, name := range names {
		for _, m := range []report.Metric{upload, download, keystroke.Median()} {
			if name != openSSH && len(table.Column(openSSH).Cell(m).Samples) > 0 {
				table.Column(name).LimitRatio(m, openSSH, 1)
			}
		}
	}
	b.Print(table)
}

func start(t *harness.Trial, in *harness.Installation, name string, out report.Column) server {
	service, flags := crds.Service{Name: "ssh", Protocol: crds.ProtocolSSH}, []string{"--ssh"}
	s := server{out, []string{"-F", os.DevNull, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull, "-o", "BatchMode=yes"}}
	switch name {
	case openSSH:
		sshd := must.Get(t.NewSSHD())(t)
		must.Get(t.Start(sshd.Server))(t)
		service, flags = crds.Service{Name: "ssh", Protocol: crds.ProtocolTCP, Port: int32(sshd.Port), Access: crds.AccessOwner}, nil
		s.options = append(s.options, "-o", "IdentitiesOnly=yes", "-i", sshd.Key)
	case container:
		dir := must.Get(os.MkdirTemp(t.Dir, ""))(t)
		must.Get(t.Start(t.Child("shell", dir)))(t)
		flags = []string{"--share-dir", dir}
	}
	agent := in.Declare(harness.Workload(name, service))
	agent.Flags = flags
	must.Get(t.Connect(agent))(t)
	s.options = append(s.options, "-o", fmt.Sprintf("ProxyCommand=env 'WARREN_CONFIG=%s' '%s/warren' connect --by-id user-bench-%s/ssh", in.Config, t.Bin, name))
	t.Eventually(func() error {
		_, err := t.Output(s.client("ssh", "workload", "true"))
		return err
	})
	return s
}

func (s server) client(program string, args ...string) rig.Command {
	return rig.Command{Program: program, Args: slices.Concat(s.options, args)}
}

// copy returns the seconds that scp takes, with its login, and checks the result.
func (s server) copy(t *harness.Trial, file, toHost, fromHost string) float64 {
	target, began := file+".copy", time.Now()
	must.Get(t.Output(s.client("scp", fromHost+file, toHost+target)))(t)
	took := time.Since(began)
	must.Get(t.Output(rig.Command{Program: "cmp", Args: []string{file, target}}))(t)
	must.Do(t, os.Remove(target))
	return took.Seconds()
}

// typeKeys returns how many microseconds each key took to come back from a program on a terminal.
func (s server) typeKeys(t *harness.Trial, d time.Duration) (samples []float64) {
	ctx, cancel := context.WithTimeout(context.Background(), d+rig.Timeout)
	ssh := t.Cmd(ctx, s.client("ssh", "-tt", "workload", "stty raw -echo; echo ready; exec cat"))
	keys, screen := must.Get(ssh.StdinPipe())(t), bufio.NewReader(must.Get(ssh.StdoutPipe())(t))
	defer func() { cancel(); _ = ssh.Wait() }()
	must.Do(t, ssh.Start())
	must.Get(screen.ReadString('\n'))(t)
	for end := time.Now().Add(d); time.Now().Before(end); {
		began := time.Now()
		must.Get(io.WriteString(keys, "k"))(t)
		if echo := must.Get(screen.ReadByte())(t); echo != 'k' {
			t.Fatalf("the echo is %q", echo)
		}
		samples = append(samples, float64(time.Since(began))/float64(time.Microsecond))
	}
	return samples
}

// RunShell serves SSH at the far end of the link in a directory, as warren-workspace does in a container.
func RunShell(args []string) error {
	server := shell.New(shell.Config{})
	link.NewClient(link.ClientConfig{
		Dir: args[0], Notify: server.Notify,
		ServeSSH: func(ctx context.Context, conn net.Conn) { _ = server.Serve(ctx, conn) }, // The client reports any failure.
	}).Run(context.Background())
	return nil
}
