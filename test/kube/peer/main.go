// Command peer is the server behind the tests' Services, and their clients.
//
//	peer serve [-delay D]       answer on port 8080, by HTTP and by UDP, with the host name
//	peer call [flags] ADDRESS   make calls, none of them twice, and fail if any does
//	peer wait                   do nothing
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const timeout = 3 * time.Minute

func main() {
	delay := flag.Duration("delay", 0, "how long to wait before listening")
	network := flag.String("network", "tcp", "tcp or udp")
	count := flag.Int("n", 1, "how many calls to make")
	gap := flag.Duration("gap", 0, "the time from the start of one call to that of the next")
	refused := flag.Bool("refused", false, "expect each call to be refused")
	if len(os.Args) < 2 || flag.CommandLine.Parse(os.Args[2:]) != nil {
		log.Fatal("usage: peer serve|call|wait")
	}
	switch os.Args[1] {
	case "serve":
		time.Sleep(*delay)
		log.Fatal(serve())
	case "call":
		var calls errgroup.Group
		for range *count {
			calls.Go(func() error {
				err := call(*network, flag.Arg(0))
				if *refused && errors.Is(err, syscall.ECONNREFUSED) {
					fmt.Println("refused")
					return nil
				} else if *refused {
					return errors.Join(errors.New("the call was not refused"), err)
				}
				return err
			})
			time.Sleep(*gap)
		}
		if err := calls.Wait(); err != nil {
			log.Fatal(err)
		}
	default:
		end := make(chan os.Signal, 1)
		signal.Notify(end, syscall.SIGTERM)
		<-end
	}
}

func serve() error {
	// Like many a server, it goes on answering until it is killed.
	signal.Ignore(syscall.SIGTERM)
	name, errName := os.Hostname()
	socket, err := net.ListenPacket("udp", ":8080")
	if err := errors.Join(errName, err); err != nil {
		return err
	}
	go func() {
		for buffer := make([]byte, 64); ; {
			if _, from, err := socket.ReadFrom(buffer); err == nil {
				_, _ = socket.WriteTo([]byte(name), from) // The client notices a loss.
			}
		}
	}()
	handler := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) }
	return (&http.Server{Addr: ":8080", Handler: http.HandlerFunc(handler), ReadHeaderTimeout: timeout}).ListenAndServe()
}

// call prints the name of the pod that answered.
func call(network, address string) error {
	if network == "tcp" {
		client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
		resp, err := client.Get("http://" + address)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		name, err := io.ReadAll(resp.Body)
		fmt.Printf("%s\n", name)
		return err
	}
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write([]byte("who is there?"))
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(timeout))); err != nil {
		return err
	}
	name := make([]byte, 256)
	n, err := conn.Read(name)
	fmt.Printf("%s\n", name[:n])
	return err
}
