// Package must ends a test at a step that fails.
package must

import (
	"testing"
	"time"
)

// Do ends the test if err is not nil.
func Do(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get is Do for a call that also returns a value:
//
//	data := must.Get(os.ReadFile(name))(t)
func Get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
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
