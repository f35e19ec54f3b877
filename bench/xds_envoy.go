package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

const envoyChanges = 50

// An envoyMode is a variant of the protocol, as envoy-bootstrap names it.
type envoyMode string

var envoyModes = []envoyMode{"delta", "sotw"}

var (
	envoyReady   = metric{label: "from start until ready", unit: "s", lowerIsBetter: true}
	envoyMemory  = metric{label: "memory when ready", unit: "MB", lowerIsBetter: true}
	envoyChanged = metric{label: "memory after the changes", unit: "MB", lowerIsBetter: true}
)

func (m envoyMode) contender() string { return "envoy-" + string(m) }

// labelled gives the mode lines of its own, in a table whose columns are sizes.
func (m envoyMode) labelled(record recorder) recorder {
	return func(what metric, errs tally, samples ...float64) {
		what.label = m.contender() + ": " + what.label
		record(what, errs, samples...)
	}
}

func envoyVersion() (string, error) {
	program, err := rig.FindEnvoy()
	if err != nil {
		return "", err
	}
	out, err := exec.Command(program, "--version").Output()
	_, version, _ := strings.Cut(string(out), "version:")
	return "`" + strings.TrimSpace(version) + "`", err
}

// runListeners measures what does grow in Envoy's configuration. It has nothing
// for an HTTP service, but a listener for each TCP service.
func (b *bench) runListeners(modes []envoyMode) error {
	b.printf("\nAnother installation has %s public TCP services, each a listener in Envoy. A change moves one more to a new port, "+
		"and is timed until a connection to Envoy on that port has carried a message to the backend and back.\n", wholeNumber(b.xdsListeners))
	var res results
	err := b.withRig(func(r *rig.Rig) error {
		e, err := newEstate(r, b.xdsListeners+len(modes)*envoyChanges)
		if err != nil {
			return err
		}
		defer e.api.Close()
		if err := e.grow(b.xdsListeners, func(i int) []crds.Service { return []crds.Service{e.tcpService(i)} }); err != nil {
			return err
		}
		e.listeners = b.xdsListeners
		for _, mode := range modes {
			if err := e.measureEnvoy(mode, e.changeTCP, res.of(mode.contender())); err != nil {
				return err
			}
		}
		return nil
	})
	b.figures(&res)
	return err
}

func (e *estate) measureEnvoy(mode envoyMode, do change, record recorder) error {
	envoy, err := e.rig.NewEnvoy(e.CLI, envoyIP, "--xds", string(mode))
	if err != nil {
		return err
	}
	began := time.Now()
	if err := envoy.Start(); err != nil {
		return err
	}
	defer envoy.Kill()
	if err := awaitReady(envoy.Process, func() (string, error) { return envoy.Get("/ready") }); err != nil {
		return err
	}
	took := time.Since(began)

	// Envoy is also ready once it has given up waiting for its configuration.
	var errs tally
	active, err := envoy.Sum(`^listener_manager\.total_listeners_active$`)
	errs.note(err)
	if want := e.listeners + 2; active < want { // HTTP and HTTPS are the two.
		errs.note(fmt.Errorf("ready with %d of %d listeners", active, want))
	}
	record(envoyReady, errs, took.Seconds())
	time.Sleep(settle)
	ready, err := resident(envoy.Process)
	if err != nil {
		return err
	}
	record(envoyMemory, tally{}, ready/1e6)

	if err := timeChanges(envoyChanges, do, envoyIP, record); err != nil {
		return err
	}
	changed, errMemory := resident(envoy.Process)
	rejected, errStats := envoy.Sum(`\.update_rejected$`)
	if err := errors.Join(errMemory, errStats); err != nil {
		return err
	}
	if rejected > 0 {
		return fmt.Errorf("%s rejected %d updates", mode.contender(), rejected)
	}
	record(envoyChanged, tally{}, changed/1e6)
	return nil
}
