package fleet

import (
	"fmt"
	"testing"
)

func TestCounts(t *testing.T) {
	s := settings()
	s.LastPort, s.ReservedPorts = 2004, []uint16{2004}
	w := newWorld(t, s)
	expect := func(want string) {
		t.Helper()
		used, free := w.fleet.Ports()
		if got := fmt.Sprintf("%v, %d lagging, %d ports used, %d free", w.fleet.Phases(), w.fleet.Lagging(), used, free); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	w.put("x", tcp("requested", 2001), tcp("allocated", 0), tcp("outside", 22))
	w.put("y", web("a"))
	expect("map[Pending:2], 2 lagging, 1 ports used, 3 free")
	w.connect("y", "1", "laptop")
	w.settle()
	expect("map[Pending:1 Ready:1], 0 lagging, 2 ports used, 2 free")
	w.remove("x")
	expect("map[Ready:1], 0 lagging, 0 ports used, 4 free")
}
