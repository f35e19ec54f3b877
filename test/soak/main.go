// Command soak runs an installation on loopback under mixed traffic, changes of
// configuration, sleeps and faults. It fails for a wrong byte, for an error that no
// fault explains, and for a resource that does not level off. It needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/warren-rde/warren/test/must"
)

func main() {
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func start() error {
	if isCommand() {
		return runCommand()
	}
	var o options
	flag.DurationVar(&o.duration, "duration", 20*time.Minute, fmt.Sprintf("how long to run; levels are judged from %v", minJudgedDuration))
	flag.Uint64Var(&o.seed, "seed", 0, "decides the content, and the order of traffic and faults (default: a new one)")
	flag.StringVar(&o.logs, "logs", "", "keep logs, samples and profiles in this `directory` (default: a temporary one, kept after a failure)")
	flag.Parse()
	if flag.NArg() > 0 || o.duration <= 0 {
		return fmt.Errorf("want only flags, and a positive -duration; see %s -h", os.Args[0])
	}
	if o.seed == 0 {
		o.seed = rand.Uint64N(1e9) + 1 //nolint:gosec // It is no secret.
	}

	scratch, err := os.MkdirTemp("", "warren-soak-")
	if err != nil {
		return err
	}
	if o.logs == "" {
		o.logs = scratch
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err = must.Try(func(t must.TB) { run(ctx, t, o, os.Stdout) })
	if err != nil {
		err = fmt.Errorf("%w\nThe seed was %d, and the logs are in %s", err, o.seed, o.logs)
	}
	if err == nil || o.logs != scratch {
		_ = os.RemoveAll(scratch) // A leftover directory does no harm.
	}
	return err
}
