package main

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
)

var (
	//go:embed files
	files embed.FS
	//go:embed clock.html
	clockPage string
)

const greeting = "This is the demo's TCP service. It repeats what you type.\n"

// startWorkload serves three ordinary services on loopback, which know nothing
// of Warren, until ctx ends. It returns their ports by the manifest's names.
func startWorkload(ctx context.Context) (map[string]string, error) {
	samples, err := fs.Sub(files, "files")
	if err != nil {
		return nil, err
	}
	clock := http.NewServeMux()
	clock.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, clockPage) })
	clock.HandleFunc("GET /time", sendTime)

	ports := map[string]string{}
	for name, serve := range map[string]func(net.Listener){
		"FILES_PORT": serveHTTP(http.FileServerFS(samples)),
		"CLOCK_PORT": serveHTTP(clock),
		"ECHO_PORT":  serveEcho,
	} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { l.Close() })
		ports[name] = strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
		go serve(l)
	}
	return ports, nil
}

func serveHTTP(handler http.Handler) func(net.Listener) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	return func(l net.Listener) { _ = server.Serve(l) } // It ends when l is closed.
}

func sendTime(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close(websocket.StatusGoingAway, "")
	ctx := conn.CloseRead(r.Context())
	for conn.Write(ctx, websocket.MessageText, []byte(time.Now().Format(time.TimeOnly))) == nil {
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	}
}

func serveEcho(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if _, err := io.WriteString(conn, greeting); err == nil {
				_, _ = io.Copy(conn, conn)
			}
		}()
	}
}
