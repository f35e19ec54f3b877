//go:build linux

package workspace

import (
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // It serves a test's own repositories.
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const password = "correct-horse-battery"

// A gitHost serves repositories with git http-backend. Those under private/ need the password.
type gitHost struct {
	b         *box
	url, root string
	// sawLogin says that a request has had one.
	sawLogin atomic.Bool
	// stall holds up the requests for objects, and stalled says that one has come.
	stall, stalled atomic.Bool
}

func (b *box) newGitHost() *gitHost {
	h := &gitHost{b: b, root: b.dir("git")}
	backend := &cgi.Handler{Path: rigtest.Need(b.t, "git"), Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test",
	}, Stderr: io.Discard}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, hasLogin := r.BasicAuth()
		if hasLogin {
			h.sawLogin.Store(true)
		}
		// Git sends a password only when it is asked for one, so foreign/ asks for one that nobody has.
		if strings.HasPrefix(r.URL.Path, "/private/") && given != password || strings.HasPrefix(r.URL.Path, "/foreign/") {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost && h.stall.Load() {
			h.stalled.Store(true)
			must.Await(b.t, "the end of the stall", func() bool { return !h.stall.Load() })
		}
		backend.ServeHTTP(w, r)
	}))
	b.t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

// commit adds files to a repository, which it makes if need be, and returns its URL.
func (h *gitHost) commit(name string, files map[string]string) string {
	h.b.t.Helper()
	if _, err := os.Stat(filepath.Join(h.root, name)); err != nil {
		h.git(".", "init", "--initial-branch=main", name)
	}
	writeFiles(h.b.t, filepath.Join(h.root, name), files)
	h.git(name, "add", "--ignore-removal", ".")
	h.git(name, "commit", "--allow-empty", "--message=Change files")
	return h.url + "/" + name
}

// addSubmodule adds one at path, in the state of this host's repository target.
func (h *gitHost) addSubmodule(name, path, url, target string) {
	h.b.t.Helper()
	h.git(name, "update-index", "--add", "--cacheinfo", "160000,"+h.git(target, "rev-parse", "HEAD")+","+path)
	h.git(name, "config", "--file=.gitmodules", "submodule."+path+".path", path)
	h.git(name, "config", "--file=.gitmodules", "submodule."+path+".url", url)
	h.commit(name, nil)
}

func (h *gitHost) git(name string, args ...string) string {
	h.b.t.Helper()
	return h.b.git(filepath.Join(h.root, name), args...)
}

func (b *box) git(dir string, args ...string) string {
	b.t.Helper()
	return strings.TrimSpace(must.Get(b.rig.Output(rig.Command{
		Program: "git", Args: append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.test"}, args...),
		Dir: dir, Env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull},
	}))(b.t))
}

// useRepo gives the box a repository named shop.
func (b *box) useRepo(files map[string]string) *gitHost {
	h := b.newGitHost()
	b.config.Repo = h.commit("shop", files)
	return h
}
