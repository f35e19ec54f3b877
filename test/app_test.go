package test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

// appArgument makes the test binary the app, which agents run as their command.
const appArgument = "be-the-app"

// These files are in the app's directory. The app appends a line to the journal for each message
// that it receives. The other files change its behaviour while they exist.
const (
	journalFile = "journal"
	crashFile   = "broken"  // exit at once
	slowFile    = "slow"    // do not listen on the late port
	lingerFile  = "linger"  // do not exit on SIGTERM
	workFile    = "working" // for scripts
)

// appPage tells the app that it has loaded, and then polls as editors do.
const appPage = `<!doctype html><title>The app</title><script>
fetch("/note", {method: "POST", body: "loaded " + location.hash + "\n"})
setInterval(() => fetch("/poll"), 300)
</script>`

// runApp serves HTTP on web and on late, and echoes lines on echo. SIGTERM ends it
// without draining, so that a sleep at the wrong moment shows.
func runApp(dir, web, late, echo string) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	check(os.Chdir(dir))
	exists := func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	}
	awaitRemoval := func(name string) {
		for exists(name) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	if exists(crashFile) {
		os.Exit(3)
	}
	journal, err := os.OpenFile(journalFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(err)

	mux := http.NewServeMux()
	mux.HandleFunc("/", text(appPage))
	mux.HandleFunc("/mirror", mirror)
	mux.HandleFunc("POST /note", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, err := journal.Write(body)
		check(err)
		fmt.Fprint(w, "noted")
	})
	mux.HandleFunc("POST /run", func(w http.ResponseWriter, r *http.Request) {
		script, _ := io.ReadAll(r.Body)
		cmd := exec.Command("sh", "-c", string(script))
		cmd.Stderr = os.Stderr
		check(cmd.Run())
		fmt.Fprint(w, "ran")
	})
	open := func(port string) net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:"+port)
		check(err)
		return l
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: rig.Timeout}
	go func() { check(server.Serve(open(web))) }()
	go func() {
		awaitRemoval(slowFile)
		check(server.Serve(open(late)))
	}()
	go accept(open(echo), func(conn *net.TCPConn) {
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			fmt.Fprintln(io.MultiWriter(journal, conn), lines.Text())
		}
	})
	<-stop
	awaitRemoval(lingerFile)
}
