package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// addresses are where the demo's services are, as its status gives them.
type addresses struct {
	Files, Clock, Private, Sleeper string
	EchoPort                       int
}

// check uses each service once, through the gateway.
func (a addresses) check(ctx context.Context, userToken string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return errors.Join(
		checkPage(ctx, a.Files+"/hello.txt", "", "Hello"),
		checkPage(ctx, a.Private+"/hello.txt", userToken, "Hello"),
		checkPage(ctx, a.Clock, "", "WebSocket"),
		checkClock(ctx, a.Clock+"/time"),
		checkEcho(ctx, a.EchoPort),
	)
}

// loopbackClient does what browsers and curl do with names under .localhost.
func loopbackClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(addr)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}}
}

func checkPage(ctx context.Context, url, userToken, want string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if userToken != "" {
		req.Header.Set("Warren-Token", userToken)
	}
	resp, err := loopbackClient().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		return fmt.Errorf("%s: %s: %.200q", url, resp.Status, body)
	}
	return err
}

func checkClock(ctx context.Context, url string) error {
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: loopbackClient()}) //nolint:bodyclose // The library owns it.
	if err != nil {
		return err
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	_, message, err := conn.Read(ctx)
	if err == nil {
		_, err = time.Parse(time.TimeOnly, string(message))
	}
	return err
}

func checkEcho(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	fmt.Fprintln(conn, "ping")
	replies := bufio.NewReader(conn)
	for _, want := range []string{greeting, "ping\n"} {
		if got, err := replies.ReadString('\n'); got != want {
			return errors.Join(fmt.Errorf("port %d said %q, not %q", port, got, want), err)
		}
	}
	return nil
}

// retry calls try until it succeeds, for a minute at most.
func retry(ctx context.Context, try func() error) error {
	deadline := time.After(time.Minute)
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
