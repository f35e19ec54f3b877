package rigtest

import (
	"fmt"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Expect reports a difference, and lets the test go on.
func Expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Eventually ends the test unless check comes to return nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	must.Do(t, rig.Poll(rig.Timeout, check))
}
