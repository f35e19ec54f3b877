// Package must ends a test, or a part of a benchmark, at a step that fails.
package must

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
)

// TB is the part of testing.TB that Do and Get need.
type TB interface {
	Helper()
	Fatal(args ...any)
}

// Do ends the test if err is not nil.
func Do(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get is Do for a call that also returns a value:
//
//	data := must.Get(os.ReadFile(name))(t)
func Get[T any](value T, err error) func(TB) T {
	return func(t TB) T {
		t.Helper()
		Do(t, err)
		return value
	}
}

// Value is Get for helpers and goroutines that have no test at hand. It panics.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Await ends the test unless a cheap condition comes to hold. The wait is long
// enough for a loaded machine under the race detector.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting:", what)
		}
	}
}

// Try lets a program that is not a test use Do and Get. It returns the error at which
// steps ended, if any. As in a test, only the goroutine of steps may call Fatal.
func Try(steps func(TB)) error {
	var t attempt
	var running sync.WaitGroup
	running.Go(func() { steps(&t) })
	running.Wait()
	return t.err
}

type attempt struct{ err error }

func (*attempt) Helper() {}

func (t *attempt) Fatal(args ...any) {
	t.err = errors.Join(t.err, errors.New(fmt.Sprint(args...)))
	runtime.Goexit()
}
