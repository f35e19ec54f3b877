//go:build e2e

package test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const envoyIP = "127.0.0.3"

// behindEnvoy makes a stock Envoy the users' entry. The entry's metrics and its
// process remain those of the gateway. Envoy must reject nothing until the test ends.
func (in *install) behindEnvoy(flags ...string) *rig.Envoy {
	t := in.t
	t.Helper()
	if _, err := rig.FindEnvoy(); err != nil {
		rigtest.Missing(t, err.Error())
	}
	envoy, err := in.rig.StartEnvoy(in.cli, envoyIP, flags...)
	must.Do(t, err)
	entry := *in.entry
	entry.IP = envoyIP
	in.entry, in.envoy = &entry, envoy
	t.Cleanup(func() {
		rejections, err := envoy.Sum(`update_rejected$|init_fetch_timeout$`)
		must.Do(t, err)
		rigtest.Expect(t, "the number of Envoy's rejections", rejections, 0)
		rigtest.Expect(t, "Envoy's complaints of deprecated fields", strings.Join(envoy.Lines("eprecated"), "\n"), "")
	})
	return envoy
}

func inBothProtocols(t *testing.T, test func(t *testing.T, flags ...string)) {
	t.Parallel()
	for _, protocol := range []string{"delta", "sotw"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, "--xds", protocol)
		})
	}
}

// envoyPath puts Envoy in front of `warrend up`.
func envoyPath(flags ...string) func(*testing.T) *install {
	return func(t *testing.T) *install {
		in := up(t)
		in.behindEnvoy(flags...)
		return in
	}
}

func TestEnvoyTraffic(t *testing.T) {
	t.Parallel()
	runCases(t, envoyPath("--xds", "delta"), append([]trafficCase{
		{name: "MinuteOfSilence", run: minuteOfSilence},
		{name: "AccessLevels", run: accessLevels},
		{name: "AllowFrom", run: allowFrom},
		{name: "WakeByPosts", run: hundredPosts},
		{name: "WakeByWebSocket", run: openWebSocket},
		{name: "WakeBySSH", run: openSSHSession},
		{name: "AgentAndAPI", run: agentThroughEnvoy},
		{name: "NoHeadersOfItsOwn", run: noEnvoyHeaders},
		{name: "PrivatePort", run: privatePort},
		{name: "FoundPort", run: foundPort},
	}, clientCases...))
}

// Both protocols of xDS carry the same resources. These cases use each kind of
// listener and cluster, and the removal of a listener.
func TestEnvoyWithStateOfTheWorld(t *testing.T) {
	t.Parallel()
	runCases(t, envoyPath("--xds", "sotw"), []trafficCase{
		{name: "HalfClose", run: halfClose},
		{name: "GRPCBothWays", run: grpcBothWays},
		{name: "AccessLevels", run: accessLevels},
		{name: "AgentAndAPI", run: agentThroughEnvoy},
		{name: "PrivatePort", run: privatePort},
	})
}

// Like TestLoad, this is not parallel.
func TestEnvoyLoad(t *testing.T) {
	in := envoyPath()(t)
	t.Run("StalledReadersBlockNoOthers", func(t *testing.T) { stalledReaders(t, in.with(t)) })
	t.Run("2000Connections", func(t *testing.T) { holdOpen(t, in.with(t).expose(echoService(t)), 2000) })
}

func minuteOfSilence(t *testing.T, in *install) {
	proceed := make(chan struct{})
	w := in.expose(echoService(t), publicHTTP("events", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(flusher{w}, "first part\n")
		select {
		case <-proceed:
			_, _ = io.WriteString(w, "last part\n")
		case <-r.Context().Done():
		}
	})))
	conn := dialEcho(t, w.addr("echo"))
	bodies := []io.Reader{stream(t, in.client(), w.url("events")), stream(t, in.http2Client(), w.httpsURL("events"))}
	time.Sleep(time.Minute)
	close(proceed)
	must.Do(t, echo(conn))
	for _, body := range bodies {
		rest, err := io.ReadAll(body)
		must.Do(t, err)
		mentions(t, string(rest), "last part")
	}
}

func agentThroughEnvoy(t *testing.T, in *install) {
	server := "http://" + in.entry.Addr(in.entry.HTTPPort)
	w := in.declare(echoService(t))
	w.connect(rig.Agent{Server: server, Token: w.agentToken})
	dialEcho(t, w.addr("echo"))
	mentions(t, in.warren("get", "--server", server, "--token", in.token("user", "alice")), w.name)
}

func noEnvoyHeaders(t *testing.T, in *install) {
	w := in.expose(publicHTTP("web", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", "the app")
		_ = r.Header.Write(w)
	})))
	direct, through := in.at(in.agentGateway).get(w.url("web")), in.get(w.url("web"))
	must.Do(t, errors.Join(direct.hasStatus(http.StatusOK), through.hasBody(direct.body)))
	through.Header.Set("Date", direct.Header.Get("Date"))
	rigtest.Expect(t, "the response's header", fmt.Sprint(through.Header), fmt.Sprint(direct.Header))
}

func privatePort(t *testing.T, in *install) {
	service := echoService(t)
	w := in.expose(service)
	conn := dialEcho(t, w.addr("echo"))
	service.Access = "owner"
	w.apply(service)
	must.Do(t, checkAborted("a connection from when it was public", conn))
}

// Each change adds or removes a listener, as well as hosts.
func TestEnvoyChanges(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, flags ...string) {
		in := cluster(t)
		envoy := in.behindEnvoy(flags...)
		w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
		conn, stop := dialEcho(t, w.addr("echo")), checkContinuously(t, w.serving())

		// A command makes one change for each document.
		const rounds, batch = 50, 20
		for round := range rounds {
			var manifests []string
			for i := range batch {
				services := []rig.Service{publicHTTP(fmt.Sprint("web", round), 80)}
				if round%2 == 0 {
					services = append(services, tcpService("ssh", 22))
				}
				manifests = append(manifests, rig.Manifest(fmt.Sprint("churn", i), "bob", services...))
			}
			must.Do(t, in.cli.Apply(strings.Join(manifests, "\n---\n")))
			if cp := in.cluster.ControlPlanes[0]; round == rounds/2 {
				cp.Kill()
				must.Do(t, cp.Start())
				rigtest.Eventually(t, func() error {
					out, err := in.cli.Output("describe", "gateways")
					return errors.Join(err, equal("the number of proxies in sync", strings.Count(out, " yes "), 3))
				})
			}
		}
		late := in.expose(echoService(t))
		rigtest.Eventually(t, echoes(late.addr("echo")))
		stop()
		must.Do(t, echo(conn))
		added, err := envoy.Sum(`^listener_manager.listener_added$`)
		must.Do(t, err)
		if added < rounds*batch/10 { // One that is behind skips some.
			t.Errorf("Envoy has added only %d listeners", added)
		}
	})
}

func TestEnvoyOutlivesGateways(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	other := in.entry
	in.behindEnvoy()
	w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
	stop := checkContinuously(t, w.serving())
	must.Do(t, other.Signal(syscall.SIGTERM))
	_, err := other.Wait()
	must.Do(t, err)
	must.Do(t, other.Start())
	stop()

	// From here it stays listed, as there is no control plane to say otherwise.
	rigtest.Eventually(t, func() error {
		healthy, err := in.envoy.Sum(`^cluster.gateways-http1.membership_healthy$`)
		return errors.Join(err, equal("the number of gateways", healthy, 2))
	})
	in.cluster.ControlPlanes[0].Kill()
	other.Kill()
	stop = checkContinuously(t, w.serving())
	time.Sleep(time.Second)
	stop()
}

func TestEnvoyIsDescribedAndRevoked(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	in := clusterOn(t, r, 2, etcd.URL)
	// This one is beside the test's own, and cannot have its HTTP port.
	blocker, _ := listen(t, fmt.Sprint("127.0.0.4:", in.entry.HTTPPort))
	defer blocker.Close()
	for i, cp := range in.cluster.ControlPlanes {
		if i == 0 {
			in.behindEnvoy("--name", "edge", "--control-plane", cp.Addr)
		} else {
			_, err := in.rig.StartEnvoy(in.cli, "127.0.0.4", "--name", "blocked", "--xds", "sotw", "--control-plane", cp.Addr)
			must.Do(t, err)
		}
	}
	rigtest.Eventually(t, func() error {
		out := in.warren("describe", "gateways")
		for _, line := range []string{`edge +envoy +1\.\d+\.\d+ +delta .* yes +none`, `blocked +envoy .* sotw .* no +\w+ ago`, `gateway-\d+ +gateway .* yes`, `rejected a Listener: .*Address already in use`} {
			if !regexp.MustCompile(line).MatchString(out) {
				return fmt.Errorf("no line matches %s:\n%s", line, out)
			}
		}
		return nil
	})
	refused(t, in.rig, in.cli.Command("describe", "gateways", "--token", in.token("user", "alice")), "administrator")

	w := in.expose(echoService(t), publicHTTP("web", serveText(t, "web")))
	rigtest.Eventually(t, echoes(w.addr("echo")))
	conn := dialEcho(t, w.addr("echo"))
	in.warren("token", "revoke", "--envoy", "edge")
	must.Do(t, checkAborted("a connection through the revoked Envoy", conn))
	rigtest.Eventually(t, func() error {
		return errors.Join(checkRejected("", w.addr("echo")), in.get(w.url("web")).hasStatus(http.StatusServiceUnavailable),
			equal("its being listed", strings.Contains(in.warren("describe", "gateways"), "edge "), false))
	})
}

func TestEnvoyFindsARestartedServer(t *testing.T) {
	t.Parallel()
	in := up(t)
	in.behindEnvoy()
	in.agentGateway.Kill()
	must.Do(t, in.agentGateway.Start())
	w := in.expose(echoService(t))
	rigtest.Eventually(t, echoes(w.addr("echo")))
}
