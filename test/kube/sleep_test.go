//go:build e2e && linux

package kube

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

func sleepAndWake(t *testing.T, s *site) {
	runConcurrently(t, s, map[string]func(*testing.T, *site){
		"visitors": visitorsWake, "no use": ignoredActivity, "other owner": otherOwner, "failed wake": failedWake, "work": unattendedWork,
		// A round mostly waits, so two workspaces get through twice as many.
		"transitions 1": func(t *testing.T, s *site) { aroundTransitions(t, s, "restless1") },
		"transitions 2": func(t *testing.T, s *site) { aroundTransitions(t, s, "restless2") },
	})
}

// visitorsWake has each kind of visitor start one pod, at its first attempt.
func visitorsWake(t *testing.T, s *site) {
	w := s.declareSleeper(t, "visited", appSpec+homeVolume)
	w.awaitServing(t)
	w.shell(t, "echo unsaved work >draft")
	app := w.status(t).Service("app").HTTPSURL

	t.Run("a session outlasts three idle periods", func(t *testing.T) {
		pod, alive := w.pod(t), w.session(t)
		w.setTTL(t, shortTTL)
		w.expectStaysAwake(t, pod)
		alive()
	})
	w.awaitAsleep(t, 1)

	t.Log("ssh, which insists on the host key that it knows")
	must.Do(t, equal("the draft", w.run(t, w.plainSSH(t, "cat draft; cat overlaps 2>/dev/null; true")), "unsaved work\n"))
	w.awaitAsleep(t, 2)

	t.Log("curl")
	must.Do(t, equal("the answer", w.curl(t, app), "alive 200"))
	w.awaitAsleep(t, 3)

	t.Log("a page load, repeated as the progress page has a browser do")
	page := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, app, nil))(t)
	page.Header = http.Header{"Accept": {"text/html"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Site": {"none"}}
	eventually(t, "the app's page", func() error {
		answer := must.Get(send(w.wakeClient, page))(t)
		if answer != "200 alive" {
			must.Do(t, mentions(answer, "503 ", `http-equiv="refresh"`))
		}
		return equal("the page", answer, "200 alive")
	})
	w.awaitAsleep(t, 4)

	t.Log("a hundred POSTs")
	errs := make([]error, 100)
	var posts sync.WaitGroup
	for i := range errs {
		posts.Go(func() { errs[i] = post(t.Context(), w.wakeClient, app, fmt.Sprint(i)) })
	}
	posts.Wait()
	must.Do(t, errors.Join(append(errs, equal("the number of starts", w.starts(), 5))...))
	w.expectReceivedOnce(t, len(errs))
	w.awaitEvents(t, "Normal Sleeping", "Normal Waking", "Normal Serving")
}

// ignoredActivity tries all that must neither keep a workspace awake nor wake it. The kubelet
// probes the app every second.
func ignoredActivity(t *testing.T, s *site) {
	w := s.declareSleeper(t, "unused", appSpec)
	a := w.ready(t)
	app, bob := a.Service("app").HTTPSURL, must.Get(s.cli.Token("user", "bob"))(t)
	ctx, stopProbing := context.WithCancel(t.Context())
	var probing sync.WaitGroup
	defer probing.Wait()
	defer stopProbing()
	probing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(shortTTL / 6) {
			_, anonymous := fetch(t.Context(), s.web, a.Service("private").HTTPSURL, "", http.StatusUnauthorized)
			_, stranger := fetch(t.Context(), s.web, a.Service("private").HTTPSURL, bob, http.StatusForbidden)
			if err := errors.Join(anonymous, stranger); err != nil {
				t.Error(err)
			}
		}
	})
	manifest := w.manifest(strings.Replace(appSpec, "ttl: 1h", fmt.Sprint("ttl: ", shortTTL), 1))
	s.apply(t, w.namespace, manifest)
	w.awaitAsleep(t, 1)

	t.Log("applying the manifest again")
	s.apply(t, w.namespace, manifest)
	must.Do(t, s.cli.Apply(manifest))
	for _, verb := range []string{"logs", "restart"} {
		_, err := w.warren(verb)
		must.Do(t, mentions(fmt.Sprint(err), "asleep", "warren wake"))
	}
	time.Sleep(shortTTL)
	w.awaitAsleep(t, 1)
	stopProbing()

	t.Log("stopping it, under an editor that reconnects")
	w.setTTL(t, time.Hour)
	must.Get(w.warren("wake"))(t)
	w.ready(t)
	must.Get(w.warren("stop"))(t)
	w.awaitStopped(t, "Suspended", 2)
	for range 3 {
		must.Get(fetch(t.Context(), s.web, app, "", http.StatusServiceUnavailable))(t)
		if w.checkSSH(a.Service("ssh").Port, s.keyFile) == nil {
			t.Error("ssh has reached a stopped workspace")
		}
		time.Sleep(shortTTL / 3)
	}
	w.awaitStopped(t, "Suspended", 2)
	must.Get(w.warren("start"))(t)
	w.ready(t)
	must.Do(t, errors.Join(post(t.Context(), w.wakeClient, app, "back"), equal("the number of starts", w.starts(), 3)))
}

func otherOwner(t *testing.T, s *site) {
	w := s.declareSleeper(t, "overruled", appSpec)
	scale := func(replicas string) {
		s.kubectl(t, "scale", "deployment", "rdeagent-"+w.name, "-n", w.namespace, "--replicas", replicas)
	}
	app := w.ready(t).Service("app").HTTPSURL
	w.setTTL(t, shortTTL)
	w.awaitAsleep(t, 1)

	scale("1")
	w.await(t, func(a rig.RDEAgent) error {
		return equal("the reason of SleepBlocked", a.Condition("SleepBlocked").Reason, "ReplicasOverruled")
	})
	w.expectStaysAwake(t, w.pod(t))
	must.Do(t, post(t.Context(), w.wakeClient, app, "raised"))
	w.awaitEvents(t, "Warning ReplicasOverruled")

	scale("0")
	must.Do(t, mentions(w.awaitAsleep(t, 2).Condition("Ready").Message, "found stopped"))
	must.Do(t, errors.Join(post(t.Context(), w.wakeClient, app, "lowered"), equal("the number of starts", w.starts(), 3)))
}

// aroundTransitions fires bursts of connections, over HTTPS and TCP. Every other
// burst comes around the moment at which sleep is due, and the rest just after the
// scale-down, while the old pod still answers.
func aroundTransitions(t *testing.T, s *site, name string) {
	const ttl, rounds, burst = 2 * time.Second, 6, 42
	w := s.declareSleeper(t, name, appSpec+homeVolume)
	w.awaitServing(t)
	a := w.status(t)
	direct := &http.Client{Timeout: clusterTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	raw := "http://" + net.JoinHostPort(s.balancer, fmt.Sprint(a.Service("raw").Port))
	eventually(t, "the app's port", func() error {
		_, err := fetch(t.Context(), direct, raw, "", http.StatusOK)
		return err
	})
	w.setTTL(t, ttl)

	for round := range rounds {
		if round%2 == 0 {
			time.Sleep(ttl - ttl/20 + rand.N(ttl/2)) //nolint:gosec // It is only jitter.
		} else {
			for deadline := time.Now().Add(clusterTimeout); *w.deployment(t).Spec.Replicas > 0; time.Sleep(50 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("the workspace does not sleep")
				}
			}
		}
		errs := make([]error, burst)
		var posts sync.WaitGroup
		for i := range errs {
			posts.Go(func() {
				time.Sleep(rand.N(ttl / 4)) //nolint:gosec // Likewise.
				if line := fmt.Sprint(round, ".", i); i%2 == 0 {
					errs[i] = post(t.Context(), w.wakeClient, a.Service("app").HTTPSURL, line)
				} else {
					errs[i] = post(t.Context(), direct, raw, line)
				}
			})
		}
		posts.Wait()
		must.Do(t, errors.Join(errs...))
	}
	t.Logf("%d connections around %d sleeps", rounds*burst, w.starts()-1)
	if w.starts() <= rounds/2 {
		t.Errorf("only %d pods have served, so one has outlived its scale-down", w.starts())
	}
	w.expectReceivedOnce(t, rounds*burst)
	must.Do(t, equal("the list of pods that met another", w.run(t, w.plainSSH(t, "touch overlaps; cat overlaps")), ""))
}

func failedWake(t *testing.T, s *site) {
	w := s.declareSleeper(t, "broken", appSpec)
	app := w.ready(t).Service("app").HTTPSURL
	must.Get(w.warren("sleep"))(t)
	w.patch(t, "replace", "/spec/workloadContainer/image", `"localhost/absent:1"`)
	w.awaitAsleep(t, 1)

	must.Do(t, mentions(w.curl(t, app), "its image cannot be pulled", " 503"))
	must.Do(t, mentions(must.Get(w.warren("describe"))(t), "ImagePullFailed", "localhost/absent:1"))
	must.Do(t, equal("the number of starts", w.starts(), 2))
	w.awaitEvents(t, "Warning ImagePullFailed")

	w.patch(t, "replace", "/spec/workloadContainer/image", fmt.Sprintf("%q", image("workspace:1")))
	w.await(t, func(a rig.RDEAgent) error {
		if a.Status.Phase == "Failed" {
			return errors.New("it has failed still")
		}
		return nil
	})
	eventually(t, "a later visit", func() error { return post(t.Context(), w.wakeClient, app, "mended") })
}

// unattendedWork keeps a pod awake with nobody connected, first by a hold and then
// by its use of the processor.
func unattendedWork(t *testing.T, s *site) {
	w := s.declareSleeper(t, "working", `
  owner: alice
  ttl: 1h
  ephemeral: true
  services: [{name: files, port: 3000, protocol: HTTP}]
  workloadContainer:
    image: $IMAGE
    command: [sh, -c, 'trap exit TERM; httpd -f -p 3000 -h /tmp & wait']
    resources: {requests: {cpu: 200m}}`)
	work := func(script, why string, starts int) {
		t.Helper()
		w.ready(t)
		pod := w.pod(t)
		w.exec(t, pod, "setsid "+script+" </dev/null >/tmp/log 2>&1 &")
		inUse := func(a rig.RDEAgent) error { return mentions(a.Condition("IdleSleep").Message, "in use", why) }
		w.exec(t, pod, "timeout 60 sh -c 'until [ -e /tmp/begun ]; do sleep 0.1; done' || { cat /tmp/log >&2; false; }")
		w.setTTL(t, shortTTL)
		w.await(t, inUse)
		w.expectStaysAwake(t, pod)
		w.exec(t, pod, "touch /tmp/done")
		w.awaitAsleep(t, starts)
	}
	w.ready(t)
	must.Do(t, equal("what the workload can do in /opt/warren", w.exec(t, w.pod(t), "touch /opt/warren/a 2>/dev/null && echo write || echo read"), "read"))
	work(`/opt/warren/warren-agent hold -- sh -c 'touch /tmp/begun; until [ -e /tmp/done ]; do sleep 0.2; done'`, "hold", 1)

	w.setTTL(t, time.Hour)
	w.patch(t, "add", "/spec/busyAbove", `"50m"`)
	must.Get(w.warren("wake"))(t)
	w.ready(t)
	// The agent's process is visible now, but its token must not be.
	must.Do(t, mentions(w.exec(t, w.pod(t), `cat /proc/$(pidof warren-agent)/root/var/run/warren/token 2>&1 || true`), "Permission denied"))
	work(`sh -c 'touch /tmp/begun; until [ -e /tmp/done ]; do :; done'`, "processor", 2)
}

// neverVisited returns the checks to run after a restart of the control planes.
func neverVisited(t *testing.T, s *site) (afterwards func()) {
	w := s.declareSleeper(t, "unvisited", "\n  ttl: 1h\n  ephemeral: true"+sshAndFiles+smallContainer)
	sleepsAt := func() (at time.Time) {
		w.await(t, func(a rig.RDEAgent) (err error) {
			at, err = time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(a.Condition("IdleSleep").Message))
			return err
		})
		return at
	}
	w.ready(t)
	before := sleepsAt()
	return func() {
		// Only the new leader can answer for a new generation.
		w.patch(t, "add", "/spec/services/0/allowFrom", `["0.0.0.0/0"]`)
		if moved := sleepsAt().Sub(before); moved.Abs() > 5*time.Second {
			t.Errorf("the new leader has moved the time of sleep by %v", moved)
		}
		w.setTTL(t, shortTTL)
		w.awaitAsleep(t, 1)
	}
}

// sleepThroughLoss puts one workspace with a ttl to sleep and one without. It returns the checks to
// run after etcd has lost its data.
func sleepThroughLoss(t *testing.T, s *site) (afterwards func()) {
	all := []*sleeper{
		s.declareSleeper(t, "timed", "\n  ttl: 1h\n  ephemeral: true"+sshAndFiles+smallContainer),
		s.declareSleeper(t, "untimed", "\n  ephemeral: true"+sshAndFiles+smallContainer),
	}
	for _, w := range all {
		w.ready(t)
		must.Get(w.warren("sleep"))(t)
		w.awaitAsleep(t, 1)
	}
	return func() {
		for _, w := range all {
			w.await(t, func(a rig.RDEAgent) error { return mentions(a.Condition("Ready").Message, "found stopped") })
			files := w.awaitAsleep(t, 1).Service("files").HTTPSURL
			must.Do(t, equal("the file server's host", must.Get(fetch(t.Context(), w.wakeClient, files+"/host", "", http.StatusOK))(t), w.name))
			must.Do(t, equal("the number of starts", w.starts(), 2))
		}
	}
}
