//go:build e2e && linux

package kube

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const kubeconfigVariable = "E2E_KUBECONFIG"

// clusterTimeout covers a cluster on two cores that starts a dozen pods at once.
const clusterTimeout = 4 * time.Minute

// TestMain starts a cluster unless one is named, and runs this program again on
// that cluster's client.
func TestMain(m *testing.M) {
	if os.Getenv(kubeconfigVariable) != "" {
		rigtest.Main(m)
	} else if err := runOnNewCluster(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnNewCluster() (err error) {
	state := filepath.Join(os.TempDir(), fmt.Sprint("warren-cluster-", os.Getpid()))
	// This goes with the cluster, even if nothing that is deferred here runs.
	scratch := filepath.Join(state, "scratch")
	command := func(script string, args ...string) *exec.Cmd {
		cmd := exec.Command(script, args...)
		cmd.Env = append(os.Environ(), "CLUSTER_DIR="+state)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	runtime.LockOSThread() // The children die with this thread.

	cluster, err := hold(command("./cluster.sh", "hold", "2"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.release()) }()

	// The images are built while the cluster starts.
	if err := cluster.await("created"); err != nil {
		return err
	}
	if err := command("./cluster.sh", "join", fmt.Sprint(os.Getpid())).Run(); err != nil {
		return fmt.Errorf("joining the cluster's cgroup: %w", err)
	}
	bin, err := rig.Build(filepath.Join(scratch, "bin")) // Out here it can still download modules.
	if err != nil {
		return err
	}
	images := command("./images.sh", scratch)
	images.Env = append(images.Env, "WARREN_BIN="+bin)
	if err := images.Run(); err != nil {
		return fmt.Errorf("building the images: %w", err)
	}
	if err := cluster.await("ready"); err != nil {
		return err
	}
	archives, _ := filepath.Glob(filepath.Join(scratch, "*.tar")) // The pattern is well formed.
	if err := command("./cluster.sh", append([]string{"load"}, archives...)...).Run(); err != nil {
		return fmt.Errorf("loading the images: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}

	tests := command("./cluster.sh", append([]string{"exec", self}, os.Args[1:]...)...)
	tests.Env = append(tests.Env, kubeconfigVariable+"="+filepath.Join(state, "kubeconfig"), "WARREN_BIN="+bin, "TMPDIR="+scratch)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if err := tests.Start(); err != nil {
		return err
	}
	go func() { _ = tests.Process.Signal(<-signals) }()
	return tests.Wait()
}

// A clusterProcess is a running `cluster.sh hold`.
type clusterProcess struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
}

// hold runs `cluster.sh hold` in a session of its own, so that it outlives
// whatever kills this process and can take the cluster down.
func hold(cmd *exec.Cmd) (*clusterProcess, error) {
	cmd.Stdout, cmd.SysProcAttr = nil, &syscall.SysProcAttr{Setsid: true}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if err := cmp.Or(errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	return &clusterProcess{cmd, stdin, bufio.NewReader(stdout)}, nil
}

func (p *clusterProcess) await(state string) error {
	if line, _ := p.stdout.ReadString('\n'); line != state+"\n" {
		return errors.New("the cluster did not start")
	}
	return nil
}

func (p *clusterProcess) release() error {
	p.stdin.Close()
	return p.cmd.Wait()
}

// nodeDaemons is held by the test whose node daemons are installed. A cluster can
// have only one set of them, and all else of the two installations can overlap.
var nodeDaemons sync.Mutex

func lockNodeDaemons(t *testing.T) {
	nodeDaemons.Lock()
	t.Cleanup(nodeDaemons.Unlock)
}

// step runs a subtest on which the rest of t depends.
func step(t *testing.T, name string, f func(*testing.T)) {
	if !t.Run(name, f) {
		t.FailNow()
	}
}

// runConcurrently runs subtests at once, and returns when all have ended. With t.Parallel they
// would count against -parallel, and could wait for a test that waits for nodeDaemons.
func runConcurrently[T any](t *testing.T, fixture T, tests map[string]func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, f := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { f(t, fixture) }) })
	}
	running.Wait()
}

// image returns the full name of one of the images of images.sh.
func image(name string) string { return cmp.Or(os.Getenv("E2E_REPOSITORY"), "localhost") + "/" + name }

// eventually pauses for longer the longer f takes, because asking costs the cluster.
func eventually(t *testing.T, what string, f func() error) {
	t.Helper()
	for deadline := time.Now().Add(clusterTimeout); ; {
		began := time.Now()
		err := f()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || errors.Is(err, rig.ErrExited) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(min(200*time.Millisecond+5*time.Since(began), time.Second))
	}
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %#v, want %#v", what, got, want)
	}
	return nil
}

func mentions(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q is missing from: %s", word, text)
		}
	}
	return nil
}
