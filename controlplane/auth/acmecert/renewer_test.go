package acmecert

import (
	"fmt"
	"log/slog"
	"testing"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
)

func TestFoundPortsHaveABudget(t *testing.T) {
	config := Config{Settings: Settings{Directory: "https://localhost/directory", Dir: t.TempDir()}, Logger: slog.New(slog.DiscardHandler)}
	r := &Renewer{
		config: config, client: must.Get(newClient(config))(t),
		hosts: map[string]*host{"known.example.com": {}}, foundOrders: rate.NewLimiter(rate.Every(foundInterval), foundBurst),
	}
	admits := func(name string, found bool) bool {
		return r.admits(&routing.Workload{Routes: []routing.Route{{HTTPSHost: name, Found: found}}}, name)
	}
	for i := range 2 * foundBurst {
		if got := admits(fmt.Sprintf("port-%d.example.com", i), true); got != (i < foundBurst) {
			t.Errorf("found port %d gets a certificate: %v", i, got)
		}
	}
	if !admits("known.example.com", true) || !admits("shared.example.com", false) {
		t.Error("the budget also holds for a host that has a certificate, or for a service")
	}
}
