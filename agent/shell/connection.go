package shell

import (
	"context"
	"fmt"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"
)

// These bound the sessions and forwarded connections of one client, and the addresses on which it listens.
const (
	maxChannels  = 1024
	maxListeners = 128
)

// A connection is one client's, after the handshake.
type connection struct {
	server  *Server
	client  ssh.Conn
	slots   chan struct{} // one for each open channel
	workers sync.WaitGroup

	// listeners has the remote forwardings by address. Only serveRequests uses it.
	listeners map[string][]net.Listener

	mu          sync.Mutex
	agentSocket string // empty until a session asks for the client's agent
}

func (c *connection) serve(ctx context.Context, channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	ctx, cancel := context.WithCancel(ctx)
	defer c.workers.Wait()
	defer cancel()
	c.workers.Go(func() { c.serveRequests(ctx, requests) })
	for offer := range channels {
		if !c.goChannel(func() { c.serveChannel(ctx, offer) }) {
			_ = offer.Reject(ssh.ResourceShortage, fmt.Sprintf("the connection already has %d channels", maxChannels))
		}
	}
}

// goChannel runs the function that serves a channel, unless the connection has too many.
func (c *connection) goChannel(serve func()) bool {
	select {
	case c.slots <- struct{}{}:
	default:
		return false
	}
	c.workers.Go(func() {
		defer func() { <-c.slots }()
		serve()
	})
	return true
}

func (c *connection) serveChannel(ctx context.Context, offer ssh.NewChannel) {
	switch offer.ChannelType() {
	case "session":
		if channel, requests, err := offer.Accept(); err == nil {
			(&session{connection: c, channel: channel}).serve(ctx, requests)
		}
	case "direct-tcpip":
		forward(ctx, offer, dialTCP)
	case "direct-streamlocal@openssh.com":
		forward(ctx, offer, dialUnix)
	default:
		_ = offer.Reject(ssh.UnknownChannelType, "Warren does not support this type of channel")
	}
}

// serveRequests refuses the requests that it does not know, which is also the answer to a keepalive.
func (c *connection) serveRequests(ctx context.Context, requests <-chan *ssh.Request) {
	for request := range requests {
		var reply []byte
		var err error
		switch request.Type {
		case "tcpip-forward":
			reply, err = c.listenTCP(ctx, request.Payload)
		case "cancel-tcpip-forward":
			err = c.cancelTCP(request.Payload)
		case "streamlocal-forward@openssh.com":
			err = c.listenUnix(ctx, request.Payload)
		case "cancel-streamlocal-forward@openssh.com":
			err = c.cancelUnix(request.Payload)
		default:
			_ = request.Reply(false, nil)
			continue
		}
		if err != nil {
			// The protocol has no way to tell the client why.
			c.server.config.Logger.Info("refused an SSH client's remote forwarding", "reason", err)
		}
		_ = request.Reply(err == nil, reply)
	}
}
