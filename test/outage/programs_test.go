//go:build e2e && linux

package outage

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// A client is something that a user has open.
type client interface {
	// Check waits until it works.
	Check() error
	// Finish ends it, and checks all that it has carried.
	Finish() error
}

// A program is a process whose standard input and output the test holds.
type program struct {
	*rig.Process
	in  Sender
	out *os.File
}

func startProgram(t *testing.T, l *Laptop, name string, c rig.Command) program {
	inReader, in, errIn := os.Pipe()
	out, outWriter, errOut := os.Pipe()
	must.Do(t, errors.Join(errIn, errOut))
	defer inReader.Close()
	defer outWriter.Close()
	t.Cleanup(func() { in.Close(); out.Close() })
	c.Input, c.Output = inReader, outWriter
	p := l.Start(c)
	p.Name = name
	killChildrenAtEnd(t, p)
	return program{p, sender{in, in.Close}, out}
}

// killChildrenAtEnd keeps a ProxyCommand from outliving a test that has failed.
func killChildrenAtEnd(t *testing.T, p *rig.Process) {
	t.Cleanup(func() {
		if p.Alive() == nil {
			_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have ended just now.
		}
	})
}

// wantSuccess waits for a program that must succeed and say nothing.
func wantSuccess(p *rig.Process) error {
	if code, err := p.Wait(); err != nil || code != 0 || p.Log() != "" {
		return errors.Join(fmt.Errorf("%s ended with %d, and said %q", p.Name, code, p.Log()), err)
	}
	return nil
}

// An echoProgram gets back on its output what it is given as input.
type echoProgram struct {
	*Flow
	process *rig.Process
}

func (p program) echo() echoProgram {
	return echoProgram{StartFlow(p.Name, p.in, p.out, interval), p.Process}
}

func (p echoProgram) Finish() error {
	if err := p.Flow.Finish(); err != nil {
		return err
	}
	return wantSuccess(p.process)
}

// A stalled flow has every window on its way full, because nothing reads it before Finish.
type stalled struct {
	*Flow
	release chan struct{}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func startStalled(t *testing.T, name string, w Sender, r io.Reader) stalled {
	release := make(chan struct{})
	f := StartFlow(name, w, readerFunc(func(p []byte) (int, error) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return r.Read(p)
	}), interval)
	f.Burst(16 << 20)
	return stalled{f, release}
}

func (stalled) Check() error { return nil }

func (s stalled) Finish() error {
	close(s.release)
	return s.Flow.Finish()
}

// A transaction is psql between BEGIN and COMMIT. It adds a row at each check.
type transaction struct {
	program
	answers *bufio.Reader
	table   string
	rows    int
	// outside runs a query on another connection, beside the server.
	outside func(query string) (string, error)
}

func psqlArgs(port string) []string {
	return []string{"-h", "127.0.0.1", "-p", port, "-U", "postgres", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "-v", "ON_ERROR_STOP=1"}
}

func beginTransaction(t *testing.T, l *Laptop, w *Workload, serverPort int) *transaction {
	_, port, _ := net.SplitHostPort(l.Forward(w, "postgres"))
	tx := &transaction{program: startProgram(t, l, "psql to "+w.Name, l.Command("psql", psqlArgs(port)...)), table: "t" + rand.Text()}
	tx.answers = bufio.NewReader(tx.out)
	tx.outside = func(query string) (string, error) {
		return l.site.Rig.Output(rig.Command{Host: l.site.Machine.Host, Program: "psql", Args: append(psqlArgs(fmt.Sprint(serverPort)), "-c", query)})
	}
	must.Get(fmt.Fprintf(tx.in, "BEGIN; CREATE TABLE %s (n int PRIMARY KEY);\n", tx.table))(t)
	return tx
}

// Check finds the table only within the transaction that has made it.
func (tx *transaction) Check() error {
	tx.rows++
	_, errWrite := fmt.Fprintf(tx.in, "INSERT INTO %[1]s VALUES (%d); SELECT count(*) FROM %[1]s;\n", tx.table, tx.rows)
	errDeadline := tx.out.SetReadDeadline(time.Now().Add(rig.Timeout))
	if got, err := tx.answers.ReadString('\n'); got != fmt.Sprintln(tx.rows) {
		return errors.Join(fmt.Errorf("%s counts %q rows, want %d", tx.Name, got, tx.rows), errWrite, errDeadline, err, tx.Alive())
	}
	return nil
}

func (tx *transaction) Finish() error {
	count := "SELECT count(*) FROM " + tx.table
	if _, err := tx.outside(count); err == nil || !strings.Contains(err.Error(), "does not exist") {
		return errors.Join(fmt.Errorf("the transaction of %s is not open", tx.Name), err)
	}
	_, err := io.WriteString(tx.in, "COMMIT;\n")
	if err := errors.Join(err, tx.in.CloseWrite(), wantSuccess(tx.Process)); err != nil {
		return err
	}
	if got, err := tx.outside(count); got != fmt.Sprintln(tx.rows) {
		return errors.Join(fmt.Errorf("%s has committed %q rows, want %d", tx.Name, got, tx.rows), err)
	}
	return nil
}

// A copying is a slow rsync to or from a host of config-ssh.
type copying struct {
	*rig.Process
	content []byte
	target  string
}

// startCopy returns once the transfer has begun. It takes at least four seconds.
func startCopy(t *testing.T, l *Laptop, w *Workload, upload bool) *copying {
	c := &copying{content: make([]byte, 1<<20)}
	rand.Read(c.content)
	source := must.Get(l.site.Rig.WriteFile("source", c.content))(t)
	c.target = filepath.Join(filepath.Dir(source), "target")
	paths := []string{w.Name + ":" + source, c.target}
	if upload {
		paths = []string{source, w.Name + ":" + c.target}
	}
	c.Process = l.Start(l.Command("rsync", append([]string{"--inplace", "--bwlimit=256", "-e", "ssh -F " + l.SSHConfig}, paths...)...))
	killChildrenAtEnd(t, c.Process)
	must.Do(t, rig.Poll(rig.Timeout, func() error {
		exited := c.Alive()
		if _, err := os.Stat(c.target); err != nil {
			return errors.Join(err, exited)
		}
		return nil
	}))
	return c
}

func (c *copying) Finish() error {
	if err := wantSuccess(c.Process); err != nil {
		return err
	}
	if got, err := os.ReadFile(c.target); !bytes.Equal(got, c.content) {
		return errors.Join(errors.New("what rsync has copied differs"), err)
	}
	return nil
}

// openPrograms returns what a developer has open on a workload, other than rsync.
func openPrograms(t *testing.T, l *Laptop, w *Workload, s services) []client {
	forward := l.Forward(w, TCPService)
	up, upService := w.Dial(l.Host, forward)
	down, downService := w.Dial(l.Host, forward)
	full, fullService := w.Dial(l.Host, forward)
	// Each of the first two is half-closed from the start.
	must.Do(t, StartFlow("the start of a download", down, downService, interval).Finish())
	must.Do(t, StartFlow("the start of an upload", upService, up, interval).Finish())
	go Echo(fullService)

	connect := startProgram(t, l, "warren connect to "+w.Name, l.Command("warren", "connect", w.Name+"/"+TCPService))
	go Echo(w.Accept(connect.in))
	return []client{
		StartFlow("half-closed upload to "+w.Name, up, upService, interval),
		StartFlow("half-closed download from "+w.Name, downService, down, interval),
		startStalled(t, "stalled echo of "+w.Name, full, full),
		connect.echo(),
		startProgram(t, l, "warren ssh to "+w.Name, l.Command("warren", "ssh", w.Name, "--", "cat")).echo(),
		startProgram(t, l, "ssh to "+w.Name, l.Command("ssh", "-F", l.SSHConfig, w.Name, "cat")).echo(),
		beginTransaction(t, l, w, s.postgresPort),
	}
}
