package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// A new token takes a moment to reach every control plane, so a refusal of it is final only
	// once it has lasted for refusalTimeout.
	refusalTimeout = 10 * time.Second
	// logAfter is how long a failure lasts before it is logged. The agent may start after the workload.
	logAfter = 3 * time.Second
)

// ClientConfig describes a Client.
type ClientConfig struct {
	// Dir is the share directory.
	Dir string
	// ServeSSH is called in a new goroutine for each connection, and must close it. The
	// connection is a *net.UnixConn, and ctx is that of Run.
	ServeSSH func(ctx context.Context, conn net.Conn)
	// Notify shows text on the open terminals, and must not block.
	Notify func(text string)
	// CPU returns the processor time that the container has used in all. It may be nil.
	CPU func() (time.Duration, error)
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// A Client is warren-workspace's end of the link. Once it has connected, the agent lets in no other
// user but root, so the process must keep its effective user ID or call HandOver.
type Client struct {
	config  ClientConfig
	calling chan struct{} // held for the length of a call

	mu      notify.Mutex
	conn    net.Conn // nil while the link is down
	report  report
	changes uint64 // counts the changes of report
	lastID  uint64
	answer  answer // the latest
}

// NewClient returns a Client that has not connected yet.
func NewClient(config ClientConfig) *Client {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Client{config: config, calling: make(chan struct{}, 1)}
}

// SetStatus tells the agent how far the setup has come, now and whenever the link comes up. It
// does not block. Only the start of the message's first line is kept.
func (c *Client) SetStatus(status setup.Status) { c.update(func(r *report) { r.Setup = &status }) }

// SetPorts is SetStatus for the ports' attributes, of which the first 256 are kept.
func (c *Client) SetPorts(ports []setup.PortAttribute) { c.update(func(r *report) { r.Ports = ports }) }

// SetTerminals is SetStatus for the number of open terminals.
func (c *Client) SetTerminals(open int) { c.update(func(r *report) { r.Terminals = open }) }

// NoteInput tells the agent that someone has typed in a terminal. It does not block.
func (c *Client) NoteInput() { c.update(func(r *report) { r.Inputs++ }) }

func (c *Client) update(change func(*report)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.report)
	c.report = c.report.bounded()
	c.changes++
	c.mu.Broadcast()
}

// Run keeps the link up until ctx ends, and returns when every call of ServeSSH has.
func (c *Client) Run(ctx context.Context) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	// A waiting client feels every delay, and an attempt costs one system call.
	retry := backoff.Backoff{Min: 5 * time.Millisecond, Max: 250 * time.Millisecond}
	downSince, logged := time.Now(), false
	for {
		began := time.Now()
		err := c.connect(ctx, &sessions)
		if time.Since(began) > time.Second {
			retry.Reset()
			downSince, logged = time.Now(), false
		} else if time.Since(downSince) > logAfter && !logged {
			c.config.Logger.Warn("cannot reach the agent; trying again", "reason", err)
			logged = true
		}
		if !retry.Wait(ctx) {
			return
		}
	}
}

// connect returns when the link has gone down.
func (c *Client) connect(runCtx context.Context, sessions *sync.WaitGroup) error {
	conn, err := new(net.Dialer).DialContext(runCtx, "unix", filepath.Join(c.config.Dir, socketName))
	if err != nil {
		return err
	}
	var reporter sync.WaitGroup
	defer reporter.Wait()
	ctx, cancel := context.WithCancel(runCtx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })
	c.setConn(conn)
	defer c.setConn(nil)
	followCPU := c.sendCPU(conn) // The agent must have this by the first report.
	reporter.Go(func() { followCPU(ctx) })
	reporter.Go(func() { c.sendReports(ctx, conn) })

	reader := &fileReader{conn: conn.(*net.UnixConn)}
	defer reader.close()
	return readMessages(reader, maxToWorkspace, func(message toWorkspace) error {
		switch {
		case message.Refused != "":
			return errors.New(message.Refused)
		case message.SSH:
			if conn, err := reader.nextConn(); err != nil {
				c.config.Logger.Warn("cannot take an SSH connection", "reason", err)
			} else {
				sessions.Go(func() { c.config.ServeSSH(runCtx, conn) })
			}
		case message.Notice != "":
			c.config.Notify(message.Notice)
		case message.Answer != nil:
			c.mu.Lock()
			defer c.mu.Unlock()
			if message.Answer.ID == c.lastID {
				c.answer = *message.Answer
				c.mu.Broadcast()
			}
		}
		return nil
	})
}

func (c *Client) setConn(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = conn
	c.mu.Broadcast()
}

func (c *Client) sendReports(ctx context.Context, conn net.Conn) {
	for {
		c.mu.Lock()
		r, sent := c.report, c.changes
		c.mu.Unlock()
		if _, err := conn.Write(encode(toAgent{Report: &r})); err != nil {
			return
		}
		if c.mu.Await(ctx, func() bool { return c.changes != sent }) != nil {
			return
		}
	}
}

// Secrets returns the variables that the workspace's owner gave it. While the agent or the
// control plane cannot be reached, it tries again until ctx ends.
func (c *Client) Secrets(ctx context.Context) (secrets map[string]string, _ error) {
	body, err := c.call(ctx, call{Path: setup.SecretsPath})
	if err != nil {
		return nil, fmt.Errorf("getting the secrets: %w", err)
	}
	if json.Unmarshal(body, &secrets) != nil { // The error could quote a secret.
		return nil, errors.New("getting the secrets: the answer is not a JSON object of strings")
	}
	return secrets, nil
}

// PutPlan gives the control plane a plan, and tries again as Secrets does.
func (c *Client) PutPlan(ctx context.Context, plan setup.Plan) error {
	body, _ := json.Marshal(plan) // It has only plain fields.
	if len(body) > setup.MaxPlan {
		return fmt.Errorf("the plan has %d bytes, and the limit is %d", len(body), setup.MaxPlan)
	}
	if _, err := c.call(ctx, call{Path: setup.PlanPath, Body: body}); err != nil {
		return fmt.Errorf("sending the plan: %w", err)
	}
	return nil
}

// HandOver lets the user uid take the link from now on. Root calls it before it becomes that user.
func (c *Client) HandOver(ctx context.Context, uid int) error {
	if _, err := c.call(ctx, call{User: &uid}); err != nil {
		return fmt.Errorf("giving the link to user %d: %w", uid, err)
	}
	return nil
}

func (c *Client) call(ctx context.Context, request call) ([]byte, error) {
	select {
	case c.calling <- struct{}{}:
		defer func() { <-c.calling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	retry := backoff.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	began, logged, reason := time.Now(), false, "the agent did not answer"
	var refusedSince time.Time
	for {
		a := c.callOnce(ctx, request)
		if a.Status/100 == 2 && a.Error == "" {
			return a.Body, nil
		}
		if ctx.Err() == nil {
			reason = a.reason()
		}
		switch {
		case a.Status == 0, a.Status == http.StatusTooManyRequests, a.Status >= http.StatusBadGateway:
		case a.Status == http.StatusUnauthorized && refusedSince.IsZero():
			refusedSince = time.Now()
		case a.Status != http.StatusUnauthorized || time.Since(refusedSince) > refusalTimeout:
			return nil, errors.New(reason)
		}
		if !retry.Wait(ctx) {
			return nil, fmt.Errorf("%s: %w", reason, ctx.Err())
		}
		if time.Since(began) > logAfter && !logged {
			c.config.Logger.Warn("cannot reach the control plane; trying again", "reason", reason)
			logged = true
		}
	}
}

func (c *Client) callOnce(ctx context.Context, request call) answer {
	var conn net.Conn
	result := answer{Error: "the link to the agent broke"}
	if c.mu.Await(ctx, func() bool {
		c.lastID++
		conn, request.ID = c.conn, c.lastID
		return conn != nil
	}) != nil {
		return result
	}
	if _, err := conn.Write(encode(toAgent{Call: &request})); err != nil {
		return result
	}
	// The agent drops an answer for which it has no room.
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	_ = c.mu.Await(ctx, func() bool {
		if c.answer.ID != request.ID {
			return c.conn != conn
		}
		result, c.answer = c.answer, answer{}
		return true
	})
	return result
}

// reason says why a call failed.
func (a answer) reason() string {
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal(a.Body, &body) // A proxy's page has no message.
	return tunnel.Printable(cmp.Or(a.Error, body.Error.Message, fmt.Sprintf("the server answered %d %s", a.Status, http.StatusText(a.Status))), maxStatus)
}
