package ports

import (
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

func FuzzAllowPorts(f *testing.F) {
	f.Add("22, 3000-3999")
	f.Add("1-65535")
	f.Fuzz(func(t *testing.T, list string) {
		set, err := parseAllowList(list)
		if err == nil && list != "" && (set.allows(0) || !set.allows(set[0][0]) || !set.allows(set[0][1])) {
			t.Errorf("%q gave %v", list, set)
		}
	})
}

func TestListeningPortsAreThoseThatLoopbackReaches(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists its listening ports")
	}
	want := map[uint16]bool{}
	for address, reached := range map[string]bool{"127.0.0.1:0": true, "[::1]:0": true, "127.0.0.2:0": false} {
		l, err := net.Listen("tcp", address)
		if err != nil {
			t.Log(err) // A machine may lack IPv6.
			continue
		}
		defer l.Close()
		if port := l.Addr().(*net.TCPAddr).AddrPort().Port(); reached || !(&service{port: port}).probe() {
			want[port] = reached
		}
	}
	got, err := listenersFromProc("/proc")
	for port, reached := range want {
		if err != nil || (got[port] == ownListener) != reached {
			t.Errorf("port %d: listed is %v, want %v (%v)", port, got[port], reached, err)
		}
	}
}

func TestListenersAreFoundAfterConnections(t *testing.T) {
	row := func(port, state, uid int) string {
		return fmt.Sprintf("0: 00000000:%04X 00000000:0000 %02X 00000000:00000000 00:00000000 00000000 %d 0 1\n", port, state, uid)
	}
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no user IDs")
	}
	const established = 1
	self, root := os.Geteuid(), t.TempDir()
	table := "heading\n" + row(40000, established, self) + row(22, tcpListen, self) + row(80, tcpListen, self+1)
	must.Do(t, os.CopyFS(root, fstest.MapFS{"net/tcp": {Data: []byte(table)}}))
	if got, err := listenersFromProc(root); err != nil || !maps.Equal(got, listeners{22: ownListener, 80: foreignListener}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestStreamWaitsForItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := must.Get(New(Config{}))(t)
		table.Set([]tunnel.Service{{Name: "web", Port: 3000}})
		if table.awaitService("web", "", false) == nil || table.awaitService("web", "3000", false) == nil {
			t.Error("a stream for the present port was refused")
		}
		if s := table.awaitService("web", "4000", false); s != nil {
			t.Errorf("a stream for port 4000 got port %d", s.port)
		}
		time.AfterFunc(listTimeout/2, func() { table.Set([]tunnel.Service{{Name: "web", Port: 4000}}) })
		if s := table.awaitService("web", "4000", false); s == nil || s.port != 4000 {
			t.Errorf("a stream that overtook the change got %v", s)
		}
	})
}
