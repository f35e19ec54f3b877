package etcdmember

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	retryInterval  = 250 * time.Millisecond
	requestTimeout = 5 * time.Second
	// membersPath is where etcd's peer port lists the members, with or without a quorum.
	membersPath   = "/members"
	maxMemberList = 1 << 20
)

// awaitInitialCluster returns once a member without data may start. It waits to hear from every other
// member first, because a silent one may be all that is left of a cluster.
func (m *Member) awaitInitialCluster(ctx context.Context) (initialCluster, error) {
	stop, err := m.serveNoMembers()
	if err != nil {
		return initialCluster{}, err
	}
	defer stop()
	client := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{TLSClientConfig: m.clientTLS, DisableKeepAlives: true}}

	var logged time.Time
	for {
		cluster, err := m.tryJoin(ctx, client)
		if cluster != nil {
			return *cluster, nil
		}
		if err != nil && ctx.Err() == nil && time.Since(logged) > 5*time.Second {
			m.config.Logger.Warn("this etcd member has no data and cannot join yet", "reason", err)
			logged = time.Now()
		}
		if !backoff.Sleep(ctx, retryInterval) {
			return initialCluster{}, ctx.Err()
		}
	}
}

// tryJoin takes one step, and returns the initial cluster if that was the last.
func (m *Member) tryJoin(ctx context.Context, client *http.Client) (*initialCluster, error) {
	var lists []memberList
	for _, p := range m.peers {
		if p == m.self {
			continue
		}
		list, err := fetchMembers(ctx, client, p)
		if err != nil {
			return nil, fmt.Errorf("asking %s: %w", p.name, err)
		}
		if len(list) > 0 {
			lists = append(lists, list)
		}
	}
	switch next, err := nextStep(m.self, m.peers, lists); {
	case err != nil:
		return nil, err
	case next == foundCluster:
		return &initialCluster{peers: m.peers}, nil
	case next == joinCluster:
		// A cluster that grows from one member has two for a while.
		peers := slices.DeleteFunc(slices.Clone(m.peers), func(p peer) bool { return lists[0].find(p).ID == 0 })
		return &initialCluster{peers: peers, existing: true}, nil
	default:
		return nil, m.changeMembership(ctx, next, lists[0])
	}
}

// changeMembership removes or adds this member.
func (m *Member) changeMembership(ctx context.Context, next step, list memberList) error {
	former := list.find(m.self)
	var endpoints []string
	for _, entry := range list {
		if entry != former {
			endpoints = append(endpoints, entry.ClientURLs...)
		}
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, TLS: m.clientTLS, Logger: zap.NewNop()})
	if err != nil {
		return fmt.Errorf("connecting to the other members: %w", err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	if next == removeSelf {
		if _, err := client.MemberRemove(ctx, uint64(former.ID)); err != nil {
			return fmt.Errorf("removing its former self through %s: %w", endpoints, err)
		}
		m.config.Logger.Warn("this etcd member has lost its data, and will copy the others'", "formerID", former.ID.String())
	} else if _, err := client.MemberAdd(ctx, []string{m.self.url()}); err != nil {
		return fmt.Errorf("adding itself through %s: %w", endpoints, err)
	}
	return nil
}

func fetchMembers(ctx context.Context, client *http.Client, p peer) (memberList, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url()+membersPath, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNoContent {
		return nil, nil
	}
	var list memberList
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxMemberList)).Decode(&list); err != nil || len(list) == 0 || slices.Contains(list, nil) {
		return nil, fmt.Errorf("%s answered %s with no list of members", req.URL, resp.Status)
	}
	return list, nil
}

// serveNoMembers stands in for etcd on the peer port, so that the others can
// tell a member that has no data from one that is away.
func (m *Member) serveNoMembers() (stop func(), err error) {
	config := m.serverTLS.Clone()
	config.NextProtos = nil
	l, err := tls.Listen("tcp", netip.AddrPortFrom(m.config.Bind, m.self.port).String(), config)
	if err != nil {
		return nil, fmt.Errorf("opening the port for other members: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+membersPath, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: requestTimeout, ErrorLog: slog.NewLogLogger(m.config.Logger.Handler(), slog.LevelDebug)}
	done := make(chan error, 1)
	go func() { done <- server.Serve(l) }()
	return func() {
		server.Close()
		<-done
	}, nil
}
