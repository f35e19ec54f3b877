package must_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestTryEndsAtTheFirstFailure(t *testing.T) {
	var steps []int
	err := must.Try(func(t must.TB) {
		defer must.Do(t, errors.New("in a deferred step"))
		steps = append(steps, must.Get(strconv.Atoi("1"))(t))
		must.Do(t, errors.New("in the second step"))
		steps = append(steps, 3)
	})
	if !slices.Equal(steps, []int{1}) || fmt.Sprint(err) != "in the second step\nin a deferred step" {
		t.Errorf("the steps %v ran, and the error is %q", steps, err)
	}
	must.Do(t, must.Try(func(must.TB) {}))
}
