package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/test/rig"
)

const estateDomain = "bench.test"

// An estate is an installation with many RDEAgents that have no agent, and one
// more, the subject of every change, whose agent is connected.
type estate struct {
	*installation
	rig   *rig.Rig
	api   *api.Client
	to    backend
	agent *rig.Process
	// size leaves out the subject.
	size int
	// listeners is how many of those have a TCP service.
	listeners int
	changes   int
}

func newEstate(r *rig.Rig, tcpPorts int) (*estate, error) {
	site, err := r.NewSite(tcpPorts)
	if err != nil {
		return nil, err
	}
	e := &estate{rig: r}
	if e.to, err = startBackend(r, rig.Host{}); err != nil {
		return nil, err
	}
	// Without the URL, the API's clients would look the domain up in DNS.
	flags := []string{"--domain", estateDomain, "--public-url", "https://" + rig.Loopback(site.HTTPSPort)}
	if e.installation, err = installWith(r, 1, 1, rig.Options{Site: site, Flags: flags}); err != nil {
		return nil, err
	}
	if e.api, err = e.admin(); err != nil {
		return nil, err
	}
	token, err := declare(e.api, e.subject(e.httpService("web")))
	if err == nil {
		e.agent, err = r.Connect(e.gateways[0].Agent(token))
	}
	if err != nil {
		e.api.Close()
		return nil, err
	}
	return e, nil
}

func (e *estate) subject(services ...crds.Service) *crds.RDEAgent {
	w := workload("subject", e.to.httpPort)
	w.Spec.Services = services
	return w
}

func (e *estate) member(i int) *crds.RDEAgent { return workload(fmt.Sprint("w", i), e.to.httpPort) }

func (e *estate) httpService(name string) crds.Service {
	return crds.Service{Name: name, Port: int32(e.to.httpPort), Protocol: crds.ProtocolHTTP, Access: crds.AccessPublic}
}

// tcpService has the nth port of the site's range.
func (e *estate) tcpService(n int) crds.Service {
	return tcpService(fmt.Sprint("tcp", n), e.to, e.FirstTCPPort+n)
}

// grow adds RDEAgents, and waits until the control plane has done with them.
func (e *estate) grow(size int, services func(i int) []crds.Service) error {
	began := time.Now()
	var workers errgroup.Group
	for first := range fleetWorkers {
		workers.Go(func() error {
			admin, err := e.admin()
			if err != nil {
				return err
			}
			defer admin.Close()
			for i := e.size + first; i < size && err == nil; i += fleetWorkers {
				w := e.member(i)
				w.Spec.Services = services(i)
				_, _, err = admin.Put(context.Background(), w, false)
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return fmt.Errorf("creating RDEAgents: %w", err)
	}
	created := time.Since(began)
	err := rig.Poll(rig.Timeout, e.atRest)
	progress("%d more RDEAgents: created after %.1f s, at rest after %.1f s", size-e.size, created.Seconds(), time.Since(began).Seconds())
	e.size = size
	return err
}

// atRest fails while the control plane is busy, as it is when writing statuses.
func (e *estate) atRest() error {
	used, err := cpuDuring([]*rig.Process{e.ControlPlanes[0].Process}, func() { time.Sleep(settle) })
	if err == nil && used > settle/10 {
		err = fmt.Errorf("the control plane still uses %v of CPU in %v", used, settle)
	}
	return err
}
