package main

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

func backendName(workload string, protocol crds.Protocol) string {
	return fmt.Sprint(workload, "/", protocol)
}

// serveBackends serves TCP on port, and HTTP on the next.
func serveBackends(workload string, port int, ledger *exchange.Ledger) (stop func(), err error) {
	streams, err := rig.Listen(rig.Loopback(port))
	if err != nil {
		return nil, err
	}
	requests, err := rig.Listen(rig.Loopback(port + 1))
	if err != nil {
		streams.Close()
		return nil, err
	}
	server := &http.Server{
		Handler:   exchange.Backend{Name: backendName(workload, crds.ProtocolHTTP), Ledger: ledger},
		Protocols: new(http.Protocols), ReadHeaderTimeout: rig.Timeout,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	var running sync.WaitGroup
	running.Go(func() {
		exchange.Backend{Name: backendName(workload, crds.ProtocolTCP), Ledger: ledger}.ServeTCP(streams)
	})
	running.Go(func() { _ = server.Serve(requests) }) // It ends when it is closed.
	return func() { streams.Close(); server.Close(); running.Wait() }, nil
}

// commandArgument, followed by a workload's name and port, makes this program that
// workload's supervised command.
const commandArgument = "as-supervised-command"

func isCommand() bool { return len(os.Args) == 4 && os.Args[1] == commandArgument }

// runCommand serves until it is killed. Nobody reads its ledger: a client learns of a
// wrong upload from the echo, or from an error.
func runCommand() error {
	port, err := strconv.Atoi(os.Args[3])
	if err == nil {
		_, err = serveBackends(os.Args[2], port, new(exchange.Ledger))
	}
	if err != nil {
		return err
	}
	select {}
}
