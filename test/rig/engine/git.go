//go:build linux

package engine

import (
	"errors"
	"net/http"
	"net/http/cgi" //nolint:gosec // The warning is about Go before 1.6.3.
	"os"
	"os/exec"
	"path/filepath"

	"github.com/warren-rde/warren/test/rig"
)

// A Repo is a repository on GitHost.
type Repo struct {
	// URL is for HTTPS, and works with http:// too. SSH is for the Engine's GitKey.
	URL, SSH string
	// Dir is its work tree.
	Dir string

	rig *rig.Rig
}

// NewRepo makes a repository with one commit on the branch main. If the name starts with
// "private/", HTTP needs Password. Files that start with #! are executable.
func (e *Engine) NewRepo(name string, files map[string]string) (*Repo, error) {
	r := &Repo{URL: "https://" + GitHost + "/" + name, SSH: "ssh://git@" + GitHost + "/" + name, Dir: filepath.Join(e.gitRoot, name), rig: e.rig}
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := r.Git("init", "--initial-branch", "main"); err != nil {
		return nil, err
	}
	return r, r.Commit(files)
}

// Commit writes files and commits them on the current branch.
func (r *Repo) Commit(files map[string]string) error {
	return errors.Join(writeFiles(r.Dir, files), r.Git("add", "--all"), r.Git("commit", "--allow-empty", "--message", "Change files"))
}

// Git runs git in the repository.
func (r *Repo) Git(args ...string) error {
	_, err := r.rig.Output(rig.Command{Program: "git", Args: append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.test"}, args...), Dir: r.Dir})
	return err
}

func (e *Engine) gitHandler() http.Handler {
	git, _ := exec.LookPath("git") // Check has found it.
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + e.gitRoot, "GIT_HTTP_EXPORT_ALL=1"}}
}

// startGit starts sshd for a user git, who exists only in this mount namespace.
func (e *Engine) startGit() error {
	dir := filepath.Join(e.rig.Dir, "git")
	e.gitRoot, e.GitKey = filepath.Join(dir, "repositories"), filepath.Join(dir, "user")
	users, errUsers := os.ReadFile("/etc/passwd")
	sshd, errSSHD := exec.LookPath("sshd")
	err := errors.Join(errUsers, errSSHD, writeFiles("/", map[string]string{
		"/etc/passwd":  string(users) + "git:*:0:0::" + dir + ":/bin/sh\n",
		dir + "/serve": "#!/bin/sh\npath=${SSH_ORIGINAL_COMMAND#*\\'}\nexec git upload-pack \"" + e.gitRoot + "/${path%\\'}\"\n",
		dir + "/sshd_config": "HostKey " + dir + "/host\nAuthorizedKeysFile " + e.GitKey + ".pub\nForceCommand " + dir + "/serve\n" +
			"AuthenticationMethods publickey\nStrictModes no\nPidFile none\nMaxStartups 100\n",
	}))
	for _, key := range []string{"host", "user"} {
		_, errKey := e.rig.Output(rig.Command{Program: "ssh-keygen", Args: []string{"-q", "-t", "ed25519", "-N", "", "-f", key}, Dir: dir})
		err = errors.Join(err, errKey)
	}
	if err == nil {
		_, err = e.rig.Start(rig.Command{Host: e.Outside.Host, Program: sshd, Args: []string{"-D", "-e", "-f", dir + "/sshd_config"}})
	}
	if err != nil {
		return err
	}
	return e.awaitPort("22")
}
