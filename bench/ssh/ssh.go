// Package ssh measures Warren's SSH server beside OpenSSH's, with the same client and the same tunnel.
package ssh

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// These are the servers.
const (
	openSSH   = "openssh"
	container = "warren-workspace"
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
		"`%s` is the server of containers, here without one, and `%s` is `warren-agent --ssh`.", size/1e6, container, inAgent)
	table := &report.Table{Base: openSSH}
	names := b.Systems.Select(openSSH, container, inAgent)
	b.EachRound(func(t *harness.Trial, round int) {
		in, file := t.Install(1, 1), filepath.Join(t.Dir, "file")
		f := must.Get(os.Create(file))(t)
		must.Get(io.CopyN(f, rand.Reader, size))(t)
		must.Do(t, f.Close())
		var servers []server
		for _, name := range names {
			servers = append(servers, start(t, in, name, table.Column(name)))
		}
		for _, s := range harness.Rotated(servers, round) {
			if b.Rows.Has("copy") {
				s.out.Add(upload, float64(size)/1e6/s.copy(t, file, "workload:", ""))
				s.out.Add(download, float64(size)/1e6/s.copy(t, file, "", "workload:"))
			}
		}
		if b.Rows.Has("keystroke") {
			typeKeys(t, servers, b.Duration)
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
		must.Get(t.Output(rig.Command{Program: "warren-agent", Args: []string{"install", dir}}))(t)
		// This is the daemon that --detach would leave in the background.
		daemon := must.Get(t.Start(rig.Command{Program: filepath.Join(dir, "warren-workspace"), Args: []string{"supervise"}}))(t)
		t.CleanupErr(func() error { return daemon.Stop(syscall.SIGTERM) })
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

// typeKeys times how long each key takes to come back from a program on a terminal. The servers
// take turns, so that a change in the machine's speed affects them alike.
func typeKeys(t *harness.Trial, servers []server, d time.Duration) {
	const turn = 20
	d *= time.Duration(len(servers))
	ctx, cancel := context.WithTimeout(context.Background(), d+rig.Timeout)
	t.Cleanup(cancel)
	keys, screens, samples := make([]io.Writer, len(servers)), make([]*bufio.Reader, len(servers)), make([][]float64, len(servers))
	for i, s := range servers {
		ssh := t.Cmd(ctx, s.client("ssh", "-tt", "-o", "IgnoreUnknown=ObscureKeystrokeTiming", "-o", "ObscureKeystrokeTiming=no", "workload", "stty raw -echo; echo ready; exec cat"))
		keys[i], screens[i] = must.Get(ssh.StdinPipe())(t), bufio.NewReader(must.Get(ssh.StdoutPipe())(t))
		must.Do(t, ssh.Start())
		t.Cleanup(func() { cancel(); _ = ssh.Wait() })
		must.Get(screens[i].ReadString('\n'))(t)
	}
	for n, end := 0, time.Now().Add(d); n < turn*len(servers) || time.Now().Before(end); n++ {
		i, began := n/turn%len(servers), time.Now()
		must.Get(io.WriteString(keys[i], "k"))(t)
		if echo := must.Get(screens[i].ReadByte())(t); echo != 'k' {
			t.Fatalf("the echo is %q", echo)
		}
		samples[i] = append(samples[i], float64(time.Since(began))/float64(time.Microsecond))
	}
	for i, s := range servers {
		s.out.AddPercentiles(keystroke, samples[i])
	}
}
