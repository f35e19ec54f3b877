package agent

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/ports"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A workspace is where the workload's terminals are. It is a *link.Server beside a container, and
// otherwise a *localShell.
type workspace interface {
	Run(ctx context.Context)
	// State also returns a channel that is closed when the state may have changed.
	State() (link.State, <-chan struct{})
	// Notify shows text on the open terminals, and does not block.
	Notify(text string)
}

// chooseWorkspace sets a.workspace, and tells services how SSH is reached, if at all.
func (a *Agent) chooseWorkspace(services *ports.Config) error {
	local := new(localShell)
	a.workspace = local
	switch {
	case a.config.SSH && a.config.ShareDir != "":
		return errors.New("--ssh would give a shell in the agent's own container: with --share-dir, the workload's container serves SSH")
	case a.config.SSH:
		local.enable(a.config, a.log)
		services.ServeSSH = local.serve
	case a.config.ShareDir != "":
		server, err := link.Listen(link.ServerConfig{Dir: a.config.ShareDir, Call: a.callServer, Logger: a.log})
		if err != nil {
			a.log.Warn("SSH and the workload's setup will not work", "reason", err)
			return nil
		}
		a.workspace, services.DialSSH = server, server.DialSSH
	default:
		return nil
	}
	a.hello.Features = append(a.hello.Features, tunnel.FeatureSSH)
	return nil
}

// followWorkspace keeps the readiness of SSH current until ctx ends.
func (a *Agent) followWorkspace(ctx context.Context) {
	for ctx.Err() == nil {
		state, changed := a.workspace.State()
		a.ports.SetSSHUp(state.Up)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (a *Agent) portAttributes() []setup.PortAttribute {
	state, _ := a.workspace.State()
	return state.Ports
}

// callServer makes one request with the agent's token. It does without an http.Client, which would
// follow a redirect, and would keep a connection in an agent that makes two calls in its life.
func (a *Agent) callServer(ctx context.Context, method, path string, body []byte) (status int, answer []byte, err error) {
	defer func() {
		if err != nil {
			err = errors.New(describeError(err))
		}
	}()
	creds, err := a.config.credentials()
	if err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, (&url.URL{Scheme: "http", Host: a.dialer.server.Host, Path: path}).String(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+creds.Token)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true

	raw, err := a.dialer.connect(ctx)
	if err != nil {
		return 0, nil, err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := raw
	if a.dialer.server.Scheme == "wss" {
		conn = tls.Client(raw, a.dialer.tls)
	}
	if err := request.Write(conn); err != nil {
		return 0, nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 2*link.MaxAnswer)), request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(response.Body); err != nil {
		return 0, nil, err
	}
	if len(answer) > link.MaxAnswer {
		return response.StatusCode, nil, fmt.Errorf("the answer is longer than %d bytes", link.MaxAnswer)
	}
	return response.StatusCode, answer, nil
}
