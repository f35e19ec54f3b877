//go:build e2e && linux

package kube

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/rig"
	"github.com/warren-rde/warren/internal/rig/rigtest"
)

const kubeconfigVariable = "E2E_KUBECONFIG"

// patience covers a cluster on two cores that starts a dozen pods at once.
const patience = 4 * time.Minute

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

	release, err := hold(command("./cluster.sh", "hold", "2"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()

	if err := command("./images.sh", scratch).Run(); err != nil {
		return fmt.Errorf("building the images: %w", err)
	}
	archives, _ := filepath.Glob(filepath.Join(scratch, "*.tar")) // The pattern is well formed.
	if err := command("./cluster.sh", append([]string{"load"}, archives...)...).Run(); err != nil {
		return fmt.Errorf("loading the images: %w", err)
	}
	bin, err := rig.Build(scratch) // Out here it can still download modules.
	if err != nil {
		return err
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

// hold runs `cluster.sh hold` in a session of its own, so that it outlives
// whatever kills this process and can take the cluster down.
func hold(cmd *exec.Cmd) (release func() error, err error) {
	cmd.Stdout, cmd.SysProcAttr = nil, &syscall.SysProcAttr{Setsid: true}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if err := cmp.Or(errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	release = func() error {
		stdin.Close()
		return cmd.Wait()
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		return nil, errors.Join(errors.New("the cluster did not start"), release())
	}
	return release, nil
}

// image returns the full name of one of the images of images.sh.
func image(name string) string { return cmp.Or(os.Getenv("E2E_REPOSITORY"), "localhost") + "/" + name }

// eventually asks less often than rig.Poll, because asking costs the cluster.
func eventually(t *testing.T, what string, f func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		err := f()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || errors.Is(err, rig.ErrExited) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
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
