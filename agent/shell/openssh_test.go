//go:build unix

package shell

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// Each script runs real clients, and stops at the first command that fails.
func TestOpenSSH(t *testing.T) {
	const files = `mkdir -p tree/sub; head -c 5000000 /dev/urandom >tree/sub/large; : >'tree/an empty file'; chmod 751 tree/sub/large; `
	for name, test := range map[string]struct{ need, script, want string }{
		"exit status":   {"ssh", `ssh $O box 'echo out; echo err >&2; exit 7' 2>err || echo $?; cat err`, "out\n7\nerr\n"},
		"exit signal":   {"ssh", `ssh $O box 'kill -KILL $$' || echo $?`, "255\n"},
		"half-close":    {"ssh", files + `ssh $O box 'cat >f; cat f' <tree/sub/large | cmp - tree/sub/large`, ""},
		"unread input":  {"ssh", `yes | ssh $O box 'head -n 1'`, "y\n"},
		"unread output": {"ssh", `ssh $O box yes | head -n 1`, "y\n"},
		"new keys":      {"ssh", files + `ssh $O -o RekeyLimit=256K box cat <tree/sub/large | cmp - tree/sub/large`, ""},
		"terminal":      {"ssh", `ssh $O -tt box 'test -t 0 && echo yes' </dev/null`, "yes\r\n"},
		"keepalive":     {"ssh", `ssh $O -o ServerAliveInterval=1 -o ServerAliveCountMax=2 box 'sleep 3.2; echo alive'`, "alive\n"},
		"detached job":  {"ssh", `ssh $O box 'mkfifo ~/f; nohup sh -c "echo lived >~/f" >/dev/null 2>&1 &'; cat $THERE/f`, "lived\n"},
		"multiplexing": {"ssh", `O="$O -S $THERE/master"; ssh $O -M -fN box >/dev/null 2>&1; trap 'ssh $O -qO exit box' EXIT
			for i in 1 2 3 4 5 6 7 8 9 10 11 12; do ssh $O -o Port=1 box echo same & done | uniq -c | tr -d ' '`, "12same\n"},
		"scp": {"scp", files + `scp $O -rp tree 'box:~/'; diff -r tree $THERE/tree; scp $O -rp box:tree back; diff -r tree back
			ls -l back/sub/large | cut -c 1-10; scp $O box:missing . 2>/dev/null || echo failed`, "-rwxr-x--x\nfailed\n"},
		"old scp": {"scp", files + `scp $O -O -rp tree box:; diff -r tree $THERE/tree; scp $O -O -rp box:tree back; diff -r tree back`, ""},
		"sftp": {"sftp", files + `head -c 1000 tree/sub/large >$THERE/a
			printf '%s\n' 'reput tree/sub/large a' 'mkdir d' 'rename a d/b' 'ln -s d/b link' 'ls -l d' df 'get link got' 'rm link' | sftp $O -vvv -b - box >out 2>&1
			cmp got tree/sub/large; grep -c -e Avail -e 'using 261120 / 261120' -e 'buffer sizes.* 261120' out`, "2\n"},
		"fsync": {"sftp", `echo text >a; echo 'put -f a' | sftp $O -vv -b - box 2>&1 | grep -c -e 'Sending SSH2_FXP_EXTENDED(fsync' -e 'remote fsync'; cat $THERE/a`, "1\ntext\n"},
		"rsync": {"rsync", files + `rsync -a -e "ssh $O" tree box:; diff -r tree $THERE/tree; rsync -a -e "ssh $O" box:tree/ back; diff -r tree back`, ""},
		"git": {"git", `export GIT_SSH_COMMAND="ssh $O"; git init -q --bare -b main $THERE/repo; git init -q -b main a
			git -C a -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first
			git -C a push -q box:repo main; git clone -q box:repo b; git -C b log --format=%s`, "first\n"},
		"agent": {"ssh-agent", `ssh-keygen -q -t ed25519 -N '' -C laptop -f key
			ssh-agent sh -ec 'ssh-add -q key; ssh $O -A box "ssh-add -l; echo \$SSH_AUTH_SOCK >~/sock" | cut -d " " -f 3; ssh $O box "echo [\$SSH_AUTH_SOCK]"'
			while [ -e "$(dirname "$(cat $THERE/sock)")" ]; do sleep 0.05; done`, "laptop\n[]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			rigtest.Need(t, test.need)
			out, err := newSite(t).local(test.script).CombinedOutput()
			if err != nil || string(out) != test.want {
				t.Errorf("got %q and %v, want %q", out, err, test.want)
			}
		})
	}
}

func TestOpenSSHForwarding(t *testing.T) {
	s := newSite(t)
	path := func(name string) string { return filepath.Join(s.home, name) }
	_, port, _ := net.SplitHostPort(listen(t, "tcp", "127.0.0.1:0", new(sync.WaitGroup), count))
	listen(t, "unix", path("service"), new(sync.WaitGroup), count)
	stale := must.Get(net.ListenUnix("unix", &net.UnixAddr{Name: path("remote")}))(t)
	stale.SetUnlinkOnClose(false)
	stale.Close()

	ssh := s.local(fmt.Sprintf(`exec ssh $O -o LogLevel=INFO -N -L $THERE/to-tcp:localhost:%[1]s -L $THERE/to-unix:$THERE/service \
		-R $THERE/remote:$THERE/service -R 0:127.0.0.1:%[1]s box 2>$THERE/log`, port))
	must.Do(t, ssh.Start())
	var allocated int
	rigtest.Eventually(t, func() error {
		log, _ := os.ReadFile(path("log"))
		_, rest, _ := strings.Cut(string(log), "Allocated port ")
		if _, err := fmt.Sscanf(rest, "%d for", &allocated); err != nil {
			return fmt.Errorf("ssh says %q", log)
		}
		return nil
	})
	for _, name := range []string{"to-tcp", "to-unix", "remote"} {
		expectCount(t, "unix", path(name))
	}
	expectCount(t, "tcp", fmt.Sprint("127.0.0.1:", allocated))

	// Neither a file nor a socket that is in use is replaced.
	s.write("precious", "")
	for _, name := range []string{"precious", "service"} {
		rigtest.Expect(t, "whether forwarding from "+name+" failed", s.local("ssh $O -R $THERE/"+name+":$THERE/service box true").Run() != nil, true)
	}
	must.Do(t, ssh.Process.Kill())
	_ = ssh.Wait()
	must.Await(t, "the socket's removal", func() bool {
		_, err := os.Stat(path("remote"))
		return err != nil
	})
}
