//go:build e2e

package core

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/rig"
)

const (
	chaosResources = 250
	chaosSteps     = 4
	chaosUsers     = 50
	chaosTime      = 6 * time.Minute
)

func TestChaosOnEtcd(t *testing.T) {
	t.Parallel()
	chaos(newSite(t), "")
}

func TestChaosOnKubernetes(t *testing.T) {
	t.Parallel()
	config, file := kubetest.Start(t), filepath.Join(t.TempDir(), "kubeconfig")
	s := newSite(t)
	s.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, file))
	chaos(s, file)
}

// chaos takes each resource through four operations, while two replicas and their controllers are
// killed at random.
func chaos(s *site, kubeconfig string) {
	p := s.newProvider(things, kubeconfig)
	ports := []int{s.ports(), s.ports()}
	s.balance(p.port, ports)
	var victims []*restartable
	for _, port := range ports {
		r := p.start(port, []string{things + "/things"}, "--lease", "3s")
		victims = append(victims, r.sidecar, r.controller)
	}
	p.awaitReady()

	var users sync.WaitGroup
	deadline := time.Now().Add(chaosTime)
	for first := range chaosUsers {
		users.Go(func() {
			for n := first; n < chaosResources && !s.Failed(); n += chaosUsers {
				if err := runLifecycle(s.alice, n, deadline); err != nil {
					s.Errorf("thing %d: %v", n, err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { users.Wait(); close(done) }()
	var kills int
	for running := true; running; kills++ {
		select {
		case <-done:
			running = false
		case <-time.After(rand.N(2 * time.Second)): //nolint:gosec // It is no secret.
		}
		if err := victims[rand.N(len(victims))].restart(); err != nil { //nolint:gosec // Likewise.
			s.Error(err)
		}
	}
	if s.Failed() {
		return
	}

	var retried int
	for _, line := range p.journal("start") {
		if !strings.HasSuffix(line, " 1") {
			retried++
		}
	}
	s.Logf("%d operations, %d kills, %d further attempts", chaosResources*chaosSteps, kills, retried)
	if overlaps := p.journal("overlap"); retried == 0 || len(overlaps) > 0 {
		s.Errorf("%d attempts were repeated, and these overlapped: %q", retried, overlaps)
	}
	for n := range chaosResources {
		name := fmt.Sprint("t", n)
		made, _ := os.ReadFile(filepath.Join(p.dir, name+".thing"))
		want, work, last := `200 "made":4 "provisioningState":"Succeeded"`, "4", `"size":4}`
		if n%2 == 0 {
			want, work, last = "404", "", "CHANGE_DELETED"
		}
		if s.alice.await(want, path(things, "things", name)); string(made) != work {
			s.Errorf("the work on %s is %q, want %q", name, made, work)
		}
		s.eventually(func() error {
			if told := p.journal("told " + things + "/things " + name + " "); len(told) < chaosSteps || !strings.Contains(told[len(told)-1], last) {
				return fmt.Errorf("of %s the controllers were told %q", name, told)
			}
			return nil
		})
	}
}

// runLifecycle creates a resource, updates it, makes an update fail, and then deletes or repairs
// it.
func runLifecycle(u user, n int, deadline time.Time) error {
	thing := path(things, "things", fmt.Sprint("t", n))
	for step := 1; step <= chaosSteps; step++ {
		method, does, want := put, "work", fmt.Sprintf(`200 "size":%d "made":%[1]d "provisioningState":"Succeeded"`, step)
		status := `200 "status":"Succeeded"`
		if step == 3 {
			does, want, status = "refuse", `200 "size":3 "made":2 "provisioningState":"Failed"`, `200 "status":"Failed" "code":"Refused"`
		} else if step == 4 && n%2 == 0 {
			method, want = remove, "404"
		}
		// A request that got no answer may have been accepted, and a repeat is then refused, or changes nothing.
		var accepted reply
		err := rig.Poll(time.Until(deadline), func() (err error) {
			if accepted, err = u.try(method, thing, fmt.Sprintf(`{"properties": {"size": %d, "does": %q}}`, step, does)); err == nil && accepted.status/100 != 2 {
				return fmt.Errorf("%d %s", accepted.status, accepted.text)
			}
			return err
		})
		for _, check := range [][2]string{{accepted.operation(), status}, {thing, want}} {
			if err == nil && check[0] != "" {
				err = awaitOutcome(u, check[0], check[1], deadline)
			}
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
	}
	return nil
}

// awaitOutcome checks the first answer that is neither a transient error nor InProgress.
func awaitOutcome(u user, path, want string, deadline time.Time) error {
	var r reply
	err := rig.Poll(time.Until(deadline), func() (err error) {
		var status restapi.OperationStatus
		r, err = u.try(get, path, "")
		if r.into(&status); err == nil && (r.status == http.StatusServiceUnavailable || r.status == http.StatusBadGateway || status.Status == "InProgress") {
			return fmt.Errorf("%d %s", r.status, r.text)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.has(want)
}

// balance imitates a Kubernetes Service: it forwards each connection to any port that answers.
func (s *site) balance(port int, to []int) {
	l, err := rig.Listen(rig.Loopback(port))
	s.must(err)
	s.Cleanup(func() { l.Close() })
	join := func(front net.Conn) {
		defer front.Close()
		for _, i := range rand.Perm(len(to)) {
			if back, err := net.Dial("tcp", rig.Loopback(to[i])); err == nil {
				go func() { _, _ = io.Copy(back, front); back.Close() }()
				_, _ = io.Copy(front, back)
				return
			}
		}
	}
	go func() {
		for front, err := l.Accept(); err == nil; front, err = l.Accept() {
			go join(front)
		}
	}()
}
