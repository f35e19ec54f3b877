package sessions

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

func TestFindingsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p paced[*gatewaypb.Setup]
		w := &Workload{removed: true}
		w.policy.Store(&route.Policy{})
		next := func(message string) string {
			w.mu.Lock()
			defer w.mu.Unlock()
			return p.next(w, time.Second, &gatewaypb.Setup{Message: message}).GetMessage()
		}
		reported := map[string]bool{}
		for i := range 1000 {
			reported[next(strconv.Itoa(i))] = true
			time.Sleep(10 * time.Millisecond)
		}
		if n := len(reported); n <= paceBurst || n > paceBurst+10 {
			t.Errorf("%d changes were reported in 10 seconds", n)
		}
		time.Sleep(2 * time.Second)
		if got := next("last"); got != "last" {
			t.Errorf("the last change is lost, and %s stays", got)
		}
	})
}
