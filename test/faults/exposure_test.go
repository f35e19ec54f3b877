//go:build e2e && linux

package faults

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// This file checks what others can reach of a server that has its default settings.

// serveFixedResponse has a listener answer each connection with one HTTP response.
func serveFixedResponse(t *testing.T, l net.Listener) {
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = conn.Read(make([]byte, 4096))
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nhello")
			conn.Close()
		}
	}()
}

func checkReachable(t *testing.T, from *netlab.Host, ip string, port int) error {
	conn, err := from.DialContext(t.Context(), "tcp", net.JoinHostPort(ip, fmt.Sprint(port)))
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	_, err = io.ReadFull(conn, make([]byte, 4))
	return err
}

func TestDefaultsBeyondLoopback(t *testing.T) {
	const join = "--join-token=0123456789abcdefghijklmnopqrstuvwxyz"
	for _, role := range []string{"up", "dataplane"} {
		t.Run(role, func(t *testing.T) {
			lab, r := newLab(t)
			server, stranger, dir := must.Get(lab.AddHost())(t), must.Get(lab.AddHost())(t), filepath.Join(r.Dir, "data")
			start := func(program string, args ...string) {
				must.Get(r.Start(rig.Command{Host: server.Host, Program: program, Args: args}))(t)
			}
			if role == "up" {
				start("warrend", "up", "--bind", "0.0.0.0", "--data-dir", dir)
			} else {
				// This control plane listens on loopback, and is not told where its gateway does.
				etcd := must.Get(r.StartEtcd(rig.EtcdOptions{IP: lab.IP()}))(t)
				start("warrend", "controlplane", "--etcd-endpoints", etcd.URL, "--client-dir", dir, "--admin-port", "0", join)
				start("warrend", "dataplane", "--bind", "0.0.0.0", "--mesh-bind", "127.0.0.1", "--control-plane", "127.0.0.1:18000", join)
			}
			serveFixedResponse(t, must.Get(server.Listen("127.0.0.1:5432"))(t))
			manifest := must.Get(r.WriteFile("box.yaml", []byte(rig.Manifest("box", "alice",
				rig.Service{Name: "db", Port: 5432, Protocol: "TCP"}, rig.Service{Name: "ssh", Port: 5432, Protocol: "TCP"},
				rig.Service{Name: "fixed", Port: 5432, Protocol: "TCP", ExternalPort: 2500}))))(t)
			cli := r.CLI(server.Host, filepath.Join(dir, "config"))
			var applied string
			eventually(t, "the API", func() (err error) {
				applied, err = cli.Output("apply", "-f", manifest)
				return err
			})
			start("warren-agent", "--server", "ws://localhost:8080", "--token", must.Get(cli.Token("agent", "box"))(t))
			box := must.Get(cli.WaitPhase("box", "Ready"))(t)

			for _, port := range []int{box.Service("ssh").Port, 2500, 8443} {
				eventually(t, fmt.Sprint("port ", port), func() error { return checkReachable(t, stranger, server.IP, port) })
			}
			if err := checkReachable(t, stranger, server.IP, 8080); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("plain HTTP from another machine gives %v", err)
			}
			switch port := box.Service("db").Port; {
			case role == "up" && (port != 0 || !strings.Contains(applied, "warren forward box/db")):
				t.Errorf("the database has the port %d, and apply said: %s", port, applied)
			case role != "up":
				must.Do(t, checkReachable(t, server, "127.0.0.1", port))
				if err := checkReachable(t, stranger, server.IP, port); err == nil {
					t.Error("another machine reached the database")
				}
			}
		})
	}
}

// listenAs opens a port on a host's loopback that belongs to another user.
func listenAs(t *testing.T, host *netlab.Host, uid int, address string) (l net.Listener) {
	must.Do(t, host.Do(func() (err error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer unix.Setfsuid(os.Geteuid()) //nolint:errcheck // It cannot fail.
		if err = unix.Setfsuid(uid); err == nil {
			l, err = net.Listen("tcp", address)
		}
		return err
	}))
	return l
}

func TestOwnerCannotShareANeighboursPort(t *testing.T) {
	lab, r := newLab(t)
	machine := must.Get(lab.AddHost())(t)
	up := must.Get(r.Up(rig.Options{Host: rig.Host{IP: lab.IP()}}))(t)
	const neighbour = 54321
	serveFixedResponse(t, listenAs(t, machine, neighbour, "127.0.0.1:3000"))
	serveFixedResponse(t, listenAs(t, machine, neighbour, "127.0.0.1:5173"))
	serveFixedResponse(t, listenAs(t, machine, os.Geteuid(), "127.0.0.1:5174"))

	must.Get(up.CLI.Output("apply", "-f", filepath.Join(must.Get(rigtest.Root())(t), "deploy/templates/machine.yaml")))(t)
	token := must.Get(up.CLI.Token("user", "bob"))(t)
	bob := func(args ...string) string { return must.Get(up.CLI.Output(append(args, "--token", token)...))(t) }
	bob("create", "box", "-t", "machine")
	bob("share", "box", "5173", "--name", "theirs")
	bob("share", "box", "5174", "--name", "mine")
	agent := up.Agent(strings.TrimSpace(bob("token", "agent", "box")))
	agent.Host = machine.Host
	client := &http.Client{Transport: must.Get(up.Transport())(t)}

	for _, c := range []struct {
		flags  []string
		theirs string
	}{{nil, "port_not_allowed"}, {[]string{"--allow-ports", "3000,5173-5174"}, ""}} {
		agent.Flags = c.flags
		process := must.Get(r.Connect(agent))(t)
		box := must.Get(up.CLI.WaitPhase("ws-bob-box", "Ready"))(t)
		// The template's web port is a parameter, and so Bob's choice too.
		for service, refusal := range map[string]string{"web": c.theirs, "mine": "", "theirs": c.theirs} {
			request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, box.Service(service).URL, nil))(t)
			request.Header.Set("Warren-Token", token)
			response, err := client.Do(request)
			must.Do(t, err)
			response.Body.Close()
			rigtest.Expect(t, fmt.Sprint("the refusal of ", service, " with ", c.flags), response.Header.Get("Warren-Error"), refusal)
		}
		terminate(t, process)
		awaitExit(t, process)
	}
}
