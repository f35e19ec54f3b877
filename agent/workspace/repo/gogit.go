//go:build linux

package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// maxSubmoduleDepth bounds submodules within submodules, which can form a loop.
const maxSubmoduleDepth = 10

var errNoRef = errors.New("no such branch or tag")

// goGit clones in an image that has no Git.
type goGit struct {
	source Source
	output io.Writer
}

func (g goGit) clone(ctx context.Context, dir string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	auth, err := g.auth(ctx, g.source.URL)
	if err != nil {
		return err
	}
	origin := &config.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{g.source.URL}}
	options := &git.CloneOptions{URL: g.source.URL, Auth: auth, Progress: g.output}
	if g.source.Shallow {
		options.Depth, options.SingleBranch, options.Tags = 1, true, git.NoTags
	}
	if g.source.Ref != "" {
		if options.ReferenceName, err = findRef(ctx, origin, auth, g.source.Ref); err != nil {
			return err
		}
	}
	// Azure DevOps insists on multi_ack, which go-git can do only in a first fetch. The setting is
	// global, so a process makes one clone at a time.
	defer func(old []capability.Capability) { transport.UnsupportedCapabilities = old }(transport.UnsupportedCapabilities)
	transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack}

	if options.ReferenceName.IsTag() && !g.source.Shallow {
		return g.cloneTag(ctx, dir, origin, options)
	}
	if _, err = git.PlainCloneContext(ctx, dir, false, options); errors.Is(err, transport.ErrEmptyRemoteRepository) {
		_, err = initialise(dir, origin)
	}
	return err
}

func initialise(dir string, origin *config.RemoteConfig) (*git.Repository, error) {
	clone, err := git.PlainInitWithOptions(dir, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	if err == nil {
		_, err = clone.CreateRemote(origin)
	}
	return clone, err
}

// cloneTag makes a clone like Git's. go-git's own would never fetch anything but the tag.
func (g goGit) cloneTag(ctx context.Context, dir string, origin *config.RemoteConfig, options *git.CloneOptions) error {
	clone, err := initialise(dir, origin)
	if err != nil {
		return err
	}
	if err := clone.FetchContext(ctx, &git.FetchOptions{Auth: options.Auth, Progress: g.output, Tags: git.AllTags}); err != nil {
		return err
	}
	commit, errTag := clone.ResolveRevision(plumbing.Revision(options.ReferenceName))
	tree, errTree := clone.Worktree()
	if err := errors.Join(errTag, errTree); err != nil {
		return err
	}
	return tree.Checkout(&git.CheckoutOptions{Hash: *commit})
}

// findRef prefers a branch to a tag of the same name, as Git does.
func findRef(ctx context.Context, origin *config.RemoteConfig, auth transport.AuthMethod, ref string) (plumbing.ReferenceName, error) {
	refs, err := git.NewRemote(nil, origin).ListContext(ctx, &git.ListOptions{Auth: auth})
	if err != nil && !errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return "", err
	}
	for _, name := range []plumbing.ReferenceName{plumbing.NewBranchReferenceName(ref), plumbing.NewTagReferenceName(ref)} {
		if slices.ContainsFunc(refs, func(r *plumbing.Reference) bool { return r.Name() == name }) {
			return name, nil
		}
	}
	return "", errNoRef
}

func (g goGit) submodules(ctx context.Context, dir string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	parent, err := git.PlainOpen(dir)
	if err != nil {
		return err
	}
	return g.updateAll(ctx, parent, maxSubmoduleDepth)
}

// updateAll does the recursion itself, because go-git's checks no URL and logs in to every host alike.
func (g goGit) updateAll(ctx context.Context, parent *git.Repository, depth int) error {
	tree, err := parent.Worktree()
	if err != nil {
		return err
	}
	modules, err := tree.Submodules()
	if len(modules) > 0 && depth == 0 {
		return fmt.Errorf("they are nested more than %d deep", maxSubmoduleDepth)
	}
	for _, module := range modules {
		fmt.Fprintf(g.output, "Cloning the submodule %s\n", module.Config().Path)
		if failure := g.update(ctx, module, depth); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", module.Config().Path, failure))
		}
	}
	return err
}

func (g goGit) update(ctx context.Context, module *git.Submodule, depth int) error {
	if err := module.Init(); err != nil {
		return err
	}
	child, err := module.Repository()
	if err != nil {
		return err
	}
	origin, err := child.Remote(git.DefaultRemoteName) // It has the URL in full, even if .gitmodules has a relative one.
	if err != nil {
		return err
	}
	auth, err := g.auth(ctx, origin.Config().URLs[0])
	if err != nil {
		return err
	}
	if err := module.UpdateContext(ctx, &git.SubmoduleUpdateOptions{Auth: auth}); err != nil {
		return err
	}
	return g.updateAll(ctx, child, depth-1)
}

// auth checks a URL, and returns the way to log in to it. That works until ctx ends.
func (g goGit) auth(ctx context.Context, rawURL string) (transport.AuthMethod, error) {
	u, err := parseURL(rawURL)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme == "ssh":
		return g.agentAuth(ctx, rawURL)
	case u.Scheme == "git" || tokenFor(g.source.tokens(), u) == "":
		return nil, nil
	}
	return tokenAuth{g.source}, nil
}

// tokenAuth looks at each request's host, so that a redirect takes no token along.
type tokenAuth struct{ source Source }

func (tokenAuth) Name() string   { return "token" }
func (tokenAuth) String() string { return "token" }

func (a tokenAuth) SetAuth(r *http.Request) {
	if variable := tokenFor(a.source.tokens(), r.URL); variable != "" {
		r.SetBasicAuth(login(variable, func(name string) string { return a.source.Env[name] }))
	}
}

// sshAuth logs in with the keys of $SSH_AUTH_SOCK.
type sshAuth ssh.ClientConfig

func (*sshAuth) Name() string   { return "ssh agent" }
func (*sshAuth) String() string { return "ssh agent" }

func (a *sshAuth) ClientConfig() (*ssh.ClientConfig, error) {
	config := ssh.ClientConfig(*a)
	return &config, nil
}

func (g goGit) agentAuth(ctx context.Context, rawURL string) (transport.AuthMethod, error) {
	endpoint, err := transport.NewEndpoint(rawURL)
	if err != nil {
		return nil, err
	}
	files := []string{knownHostsFile(g.source.Env["HOME"])}
	if _, err := os.Stat("/etc/ssh/ssh_known_hosts"); err == nil {
		files = append(files, "/etc/ssh/ssh_known_hosts")
	}
	known, err := knownhosts.NewDB(files...)
	if err != nil {
		return nil, err
	}
	auth := &sshAuth{
		User:              cmp.Or(endpoint.User, g.source.Env["USER"], "git"),
		Timeout:           30 * time.Second,
		HostKeyAlgorithms: known.HostKeyAlgorithms(net.JoinHostPort(endpoint.Host, strconv.Itoa(cmp.Or(endpoint.Port, gitssh.DefaultPort)))),
		HostKeyCallback:   acceptNew(files),
	}
	if socket := g.source.Env["SSH_AUTH_SOCK"]; socket != "" {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if err != nil {
			return nil, fmt.Errorf("reaching your ssh agent: %w", err)
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		auth.Auth = []ssh.AuthMethod{ssh.PublicKeysCallback(agent.NewClient(conn).Signers)}
	}
	return auth, nil
}

// acceptNew does what OpenSSH does for StrictHostKeyChecking=accept-new. It adds keys to the first file.
func acceptNew(files []string) ssh.HostKeyCallback {
	return func(host string, address net.Addr, key ssh.PublicKey) error {
		known, err := knownhosts.NewDB(files...)
		if err != nil {
			return err
		}
		if err := known.HostKeyCallback()(host, address, key); !knownhosts.IsHostUnknown(err) {
			return err
		}
		file, err := os.OpenFile(files[0], os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(file, knownhosts.Line([]string{host}, key))
		return errors.Join(err, file.Close())
	}
}
