//go:build e2e && linux

package outage

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// services run on the site's machine, and all its workloads declare them.
type services struct {
	sshd              *rig.SSHD
	postgresPort, web int
}

func startServices(t *testing.T, s *Site) services {
	port := must.Get(s.Rig.Ports(2))(t)
	all := services{sshd: must.Get(s.Rig.NewSSHD())(t), postgresPort: port, web: port + 1}
	all.sshd.Server.Host = s.Machine.Host
	must.Do(t, must.Get(s.Rig.Start(all.sshd.Server))(t).WaitLog("listening"))
	startPostgres(t, s, all.postgresPort)
	server, l := &http.Server{Handler: http.HandlerFunc(echoHTTP), ReadHeaderTimeout: rig.Timeout}, must.Get(s.Machine.Listen(rig.Loopback(all.web)))(t)
	go server.Serve(l) //nolint:errcheck // It ends at Close.
	t.Cleanup(func() { server.Close() })
	return all
}

func (s services) declare() []rig.Service {
	return []rig.Service{
		{Name: "ssh", Port: s.sshd.Port, Protocol: "TCP", Access: "owner"},
		{Name: "postgres", Port: s.postgresPort, Protocol: "TCP", Access: "owner"},
		{Name: "web", Port: s.web, Protocol: "HTTP", Access: "public"},
	}
}

func startPostgres(t *testing.T, s *Site, port int) {
	found := must.Get(filepath.Glob("/usr/lib/postgresql/*/bin/initdb"))(t)
	if len(found) == 0 {
		found = []string{rigtest.Need(t, "initdb")}
	}
	bin, data := filepath.Dir(must.Get(filepath.EvalSymlinks(found[0]))(t)), must.Get(os.MkdirTemp(s.Rig.Dir, "postgres-"))(t)
	// PostgreSQL refuses to be root. In a user namespace it is nobody, and still owns the test's files.
	command := func(program string, args ...string) rig.Command {
		return rig.Command{Host: s.Machine.Host, Program: "unshare", Args: append([]string{"--map-user=65534", "--ipc", filepath.Join(bin, program), "-D", data}, args...)}
	}
	must.Get(s.Rig.Output(command("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=postgres")))(t)
	// With these settings and its own IPC namespace, it leaves no shared memory behind when it is killed.
	server := must.Get(s.Rig.Start(command("postgres", "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", "", "-F", "-c", "dynamic_shared_memory_type=mmap")))(t)
	server.Name = "postgres"
	must.Do(t, server.WaitLog("ready to accept connections"))
}

// echoHTTP sends a request's body back as it arrives, or else a WebSocket's messages up to the first of text.
func echoHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		controller := http.NewResponseController(w)
		if controller.EnableFullDuplex() != nil || controller.Flush() != nil {
			panic(http.ErrAbortHandler)
		} else if _, err := io.Copy(flushingWriter{w}, r.Body); err != nil {
			panic(http.ErrAbortHandler)
		}
		return
	}
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer ws.CloseNow() //nolint:errcheck // The client reports a cut.
	for {
		kind, message, err := ws.Read(r.Context())
		if err == nil && kind == websocket.MessageText {
			_ = ws.Close(websocket.StatusNormalClosure, "")
			return
		} else if err != nil || ws.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) Write(p []byte) (int, error) {
	defer w.ResponseWriter.(http.Flusher).Flush()
	return w.ResponseWriter.Write(p)
}
