// Command demo is what `make run` runs: a real Warren on this machine, with a
// small workload behind a real agent, and another that sleeps. It expects Warren's
// programs beside itself, and keeps its data in ./.run.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"text/template"
)

const dataDir = ".run"

var (
	//go:embed demo.yaml
	manifest string
	//go:embed welcome.txt
	welcome string
)

// ports are those that the demo's warrend listens on.
type ports struct{ HTTP, HTTPS, Admin, Echo int }

func main() {
	var p ports
	flag.IntVar(&p.HTTP, "http-port", 8080, "the first `port` to try for HTTP")
	flag.IntVar(&p.HTTPS, "https-port", 8443, "the first `port` to try for HTTPS")
	flag.IntVar(&p.Admin, "admin-port", 9901, "the first `port` to try for metrics")
	flag.IntVar(&p.Echo, "echo-port", 7007, "the first `port` to try for the TCP service")
	sleeperPort := flag.Int("serve-nap", 0, "be the sleeping workload's command, on this `port`")
	flag.Parse()
	if *sleeperPort != 0 {
		fmt.Fprintln(os.Stderr, "demo:", serveSleeper(*sleeperPort))
		os.Exit(1)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // A second signal ends the demo at once.
	err := run(ctx, p)
	if ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Printf("\nStopped. The next run starts from what is in %s.\n", dataDir)
}

// run returns when ctx ends or something fails, once the programs have stopped.
func run(ctx context.Context, p ports) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config, err := filepath.Abs(filepath.Join(dataDir, "config"))
	if err != nil {
		return err
	}
	bin := programs{bin: filepath.Dir(self), config: config}
	// The command's port must not be one that the system hands out while it sleeps.
	sleeperPort := p.Echo + 1
	if err := findFree(&p.HTTP, &p.HTTPS, &p.Admin, &p.Echo, &sleeperPort); err != nil {
		return err
	}

	stopServer, err := bin.start(fail, nil, "warrend", "up", "--data-dir", dataDir, "--drain-timeout", "1s",
		"--http-port", strconv.Itoa(p.HTTP), "--https-port", strconv.Itoa(p.HTTPS), "--admin-port", strconv.Itoa(p.Admin))
	if err != nil {
		return err
	}
	defer stopServer()
	if err := retry(ctx, func() error { return checkPage(ctx, fmt.Sprintf("http://localhost:%d/readyz", p.Admin), "", "") }); err != nil {
		return err
	}

	// The workload outlives its agent, which would otherwise report that it is down.
	workloadCtx, stopWorkload := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWorkload()
	values, err := startWorkload(workloadCtx)
	if err != nil {
		return err
	}
	if err := declare(ctx, bin, values, p.Echo, sleeperPort); err != nil {
		return err
	}
	for name, command := range map[string][]string{"demo": {"--ssh"}, "nap": {"--", self, "-serve-nap", strconv.Itoa(sleeperPort)}} {
		token, err := bin.warren(ctx, "token", "agent", name)
		if err != nil {
			return err
		}
		args := []string{"--server", fmt.Sprint("https://localhost:", p.HTTPS), "--ca-file", filepath.Join(dataDir, "ca.pem")}
		// Other users can read a command line, but not an environment.
		stopAgent, err := bin.start(fail, []string{"WARREN_TOKEN=" + token}, "warren-agent", append(args, command...)...)
		if err != nil {
			return err
		}
		defer stopAgent()
	}

	addrs, err := awaitServices(ctx, bin)
	if err != nil {
		return err
	}
	if addrs.Sleeper, err = checkSleeper(ctx, bin, sleeperPort); err != nil {
		return err
	}
	page := map[string]any{"At": addrs, "TTL": sleeperTTL, "Ports": p, "Bin": bin.bin, "Config": config}
	if err := template.Must(template.New("").Parse(welcome)).Execute(os.Stdout, page); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// declare applies the manifest, given the ports of the workload that is always up.
func declare(ctx context.Context, bin programs, values map[string]string, echoPort, sleeperPort int) error {
	values["ECHO_EXTERNAL_PORT"], values["NAP_PORT"], values["NAP_TTL"] = strconv.Itoa(echoPort), strconv.Itoa(sleeperPort), sleeperTTL.String()
	file := filepath.Join(dataDir, "demo.yaml")
	if err := os.WriteFile(file, []byte(os.Expand(manifest, func(name string) string { return values[name] })), 0o600); err != nil {
		return err
	}
	// The last run's workloads may differ in a field that cannot change.
	if _, err := bin.warren(ctx, "delete", "--ignore-not-found", "-f", file); err != nil {
		return err
	}
	_, err := bin.warren(ctx, "apply", "-f", file)
	return err
}

// awaitServices returns the services' addresses once all of them work.
func awaitServices(ctx context.Context, bin programs) (addrs addresses, err error) {
	userToken, err := bin.warren(ctx, "token", "user", "admin", "--expires", "5m")
	if err != nil {
		return addrs, err
	}
	err = retry(ctx, func() error {
		services, err := bin.services(ctx, "demo", "Ready")
		if err != nil {
			return err
		}
		urls := map[string]string{}
		for _, service := range services {
			urls[service.Name] = service.URL
			if service.Name == "echo" {
				addrs.EchoPort = service.Port
			}
		}
		addrs.Files, addrs.Clock, addrs.Private = urls["files"], urls["clock"], urls["private"]
		return addrs.check(ctx, userToken)
	})
	return addrs, err
}

// findFree moves each port up to the next one that is free.
func findFree(ports ...*int) error {
	taken := map[int]bool{}
	for _, port := range ports {
		for first := *port; taken[*port] || inUse(*port); *port++ {
			if *port == first+100 {
				return fmt.Errorf("no port from %d to %d is free", first, *port)
			}
		}
		taken[*port] = true
	}
	return nil
}

// inUse also looks at IPv6, which a browser tries first for localhost.
func inUse(port int) bool {
	for _, ip := range []string{"127.0.0.1", "::1"} {
		addr := net.JoinHostPort(ip, strconv.Itoa(port))
		tcp, tcpErr := net.Listen("tcp", addr)
		if tcpErr == nil {
			tcp.Close()
		}
		udp, udpErr := net.ListenPacket("udp", addr)
		if udpErr == nil {
			udp.Close()
		}
		if errors.Is(errors.Join(tcpErr, udpErr), syscall.EADDRINUSE) {
			return true
		}
	}
	return false
}
