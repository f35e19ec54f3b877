package test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestMain(m *testing.M) {
	if args := os.Args[1:]; len(args) == 5 && args[0] == appArgument {
		runApp(args[1], args[2], args[3], args[4])
		return
	}
	rigtest.Main(m)
}

// shortTimeout bounds what takes milliseconds when it works, and one of the
// product's timeouts when it does not. The shortest of those is 10 seconds.
const shortTimeout = 8 * time.Second

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %#v, want %#v", what, got, want)
	}
	return nil
}

// mentions expects each of the words in a message, in any case.
func mentions(t *testing.T, message string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(strings.ToLower(message), strings.ToLower(word)) {
			t.Errorf("%q is missing from: %s", word, message)
		}
	}
}

// refused runs a command that must fail, with a message that has the words.
func refused(t *testing.T, r *rig.Rig, c rig.Command, words ...string) {
	t.Helper()
	result, err := r.Run(c)
	must.Do(t, err)
	if result.Code == 0 {
		t.Fatalf("%s %q succeeded: %s", c.Program, c.Args, result.Stdout)
	}
	mentions(t, result.Stderr, words...)
}

// inParallel does n things, 64 at a time, and stops at the first error.
func inParallel(n int, do func(i int) error) error {
	var group errgroup.Group
	var next atomic.Int64
	for range 64 {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					next.Store(int64(n))
					return fmt.Errorf("number %d of %d: %w", i+1, n, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}
