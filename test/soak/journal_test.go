package main

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/rig/exchange"
)

func TestOnlyAnOutageInTheWayExcuses(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	outages := []outage{{parts: []string{"a", "b"}, began: at(10), ended: at(20)}, {parts: []string{"c"}, began: at(30)}}
	reset := errors.New("reset")
	for name, c := range map[string]struct {
		needs        []string
		began, ended int64
		order        exchange.Order
		err          error
		want         count
	}{
		"a success during it":            {needs: []string{"a"}, began: 11, ended: 12, want: count{done: 1}},
		"a failure during it":            {needs: []string{"x", "b"}, began: 11, ended: 12, err: reset, want: count{excused: 1}},
		"one that ran into it":           {needs: []string{"a"}, began: 5, ended: 11, err: reset, want: count{excused: 1}},
		"one that came to light later":   {needs: []string{"a"}, began: 19, ended: 50, err: reset, want: count{excused: 1}},
		"one in an outage that lasts":    {needs: []string{"c"}, began: 40, ended: 41, err: reset, want: count{excused: 1}},
		"one before it":                  {needs: []string{"a"}, began: 5, ended: 9, err: reset, want: count{wrong: 1}},
		"one after it":                   {needs: []string{"a"}, began: 21, ended: 22, err: reset, want: count{wrong: 1}},
		"one elsewhere":                  {needs: []string{"c"}, began: 11, ended: 12, err: reset, want: count{wrong: 1}},
		"one that needs nothing":         {began: 11, ended: 12, err: reset, want: count{wrong: 1}},
		"a cut that looked complete":     {needs: []string{"a"}, began: 11, ended: 12, err: exchange.ErrTruncated, want: count{wrong: 1}},
		"an answer that no backend gave": {needs: []string{"a"}, began: 11, ended: 12, order: exchange.Order{ID: "1"}, want: count{wrong: 1}},
		"an abort that no backend saw":   {began: 1, ended: 2, order: exchange.Order{ID: "1", Cut: exchange.ClientStopsSending}},
	} {
		j := &journal{outages: outages, attempts: []attempt{{what: name, needs: c.needs, began: at(c.began), ended: at(c.ended), order: c.order, err: c.err}}}
		if v := j.summarize(new(exchange.Ledger)); v.total() != c.want || len(v.wrong) != c.want.wrong {
			t.Errorf("%s: got %+v, want %+v", name, v.total(), c.want)
		}
	}
}

func TestWhatFailsARun(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*summary)
		fails  bool
	}{
		"nothing":             {func(*summary) {}, false},
		"a wrong attempt":     {func(v *summary) { v.wrong = []attempt{{err: io.EOF}} }, true},
		"a kind never tried":  {func(v *summary) { delete(v.counts, woke) }, true},
		"a kind only excused": {func(v *summary) { v.counts[woke] = count{excused: 9} }, true},
	} {
		v := summary{counts: map[string]count{}}
		for _, what := range expected() {
			v.counts[what] = count{done: 1, excused: 1}
		}
		c.change(&v)
		if err := reportAttempts(io.Discard, v); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for name, c := range map[string]struct {
		samples       []float64
		judged, fails bool
	}{
		"a level":               {[]float64{10, 50, 50, 50}, true, false},
		"a leak":                {[]float64{10, 50, 90, 130}, true, true},
		"a rise in a short run": {[]float64{10, 50, 90, 130}, false, false},
		"no samples":            {nil, false, true},
	} {
		if err := reportLevels(io.Discard, []*gauge{{quantity: goroutines, process: "p", samples: c.samples}}, c.judged); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTrace(t *testing.T) {
	const own = "time=now level=INFO msg=connected\n"
	const list = `SCHED 1004ms: gomaxprocs=1 idleprocs=1 threads=5
  P0: status=0 schedtick=9
  M0: p=nil curg=nil
  G1: status=4(select) m=nil lockedm=nil
  G6: status=6() m=nil lockedm=nil
  G16: status=2() m=0 lockedm=nil
`
	log := own + list + list + "  G17: status=4(IO wait) m=nil lockedm=nil\n" + own + list
	if got, want := tracedGoroutines(log), []float64{2, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v goroutines, want %v", got, want)
	}
	if got := withoutTraces(log); got != own+own {
		t.Errorf("without its traces the log is %q", got)
	}
}
