//go:build e2e && linux

package faults

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/warren-rde/warren/test/must"
)

// A door stands inside each member of etcd, before the writes that only a leader
// may make. It notes who made them, which etcd's history does not say, and can hold
// them up as a slow network would. The members and the test share it as a directory.
type door string

const (
	journalFile = "etcd-journal"
	// gateFile has the name of the gate that is shut, and the prefix that it is for.
	gateFile = "etcd-gate"
)

func (d door) path(name string) string { return filepath.Join(string(d), name) }

func (d door) admit(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	txn, _ := request.(*etcdserverpb.TxnRequest)
	keys := slices.DeleteFunc(keysWritten(txn), func(key string) bool { return !leaderOnly(key) })
	if len(keys) == 0 {
		return serve(ctx, request)
	}
	var p passage
	from, _ := peer.FromContext(ctx)
	p.Client = from.Addr.(*net.TCPAddr).IP.String()
	shut, _ := os.ReadFile(d.path(gateFile)) // Without it no gate is shut.
	if name, prefix, _ := strings.Cut(string(shut), " "); strings.HasPrefix(keys[0], prefix) {
		p.Gate = name
	}
	if err := d.note(p); err != nil {
		return nil, err
	}
	for p.Gate != "" && !d.isOpen(p.Gate) {
		time.Sleep(10 * time.Millisecond)
	}
	// What has been sent arrives, whatever has become of its sender.
	response, err := serve(context.WithoutCancel(ctx), request)
	if err != nil {
		return nil, err
	}
	if answer := response.(*etcdserverpb.TxnResponse); wrote(answer) {
		p.Revision = answer.Header.Revision
	}
	p.Answered = true
	return response, d.note(p)
}

func keysWritten(txn *etcdserverpb.TxnRequest) (keys []string) {
	for _, op := range txn.GetSuccess() {
		keys = append(keys, string(op.GetRequestPut().GetKey()), string(op.GetRequestDeleteRange().GetKey()))
		keys = append(keys, keysWritten(op.GetRequestTxn())...)
	}
	return keys
}

func wrote(txn *etcdserverpb.TxnResponse) bool {
	return slices.ContainsFunc(txn.GetResponses(), func(op *etcdserverpb.ResponseOp) bool {
		return op.GetResponsePut() != nil || op.GetResponseDeleteRange().GetDeleted() > 0 || wrote(op.GetResponseTxn())
	})
}

func (d door) note(p passage) error {
	file, err := os.OpenFile(d.path(journalFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(p), file.Close())
}

func (d door) isOpen(gate string) bool {
	_, err := os.Stat(d.path(gate))
	return err == nil
}

func (d door) journal(t *testing.T) (journal []passage) {
	for line := range strings.Lines(string(must.Get(os.ReadFile(d.path(journalFile)))(t))) {
		if strings.HasSuffix(line, "\n") {
			var p passage
			must.Do(t, json.Unmarshal([]byte(line), &p))
			journal = append(journal, p)
		}
	}
	return journal
}

// A gate holds up writes until it is opened.
type gate struct {
	door door
	name string
}

// shut sends the writes under a prefix to a new gate. Earlier gates keep what they
// hold, and take no more.
func (d door) shut(t *testing.T, prefix string) gate {
	g := gate{d, rand.Text()}
	must.Do(t, os.WriteFile(d.path(gateFile+".new"), []byte(g.name+" "+prefix), 0o600))
	must.Do(t, os.Rename(d.path(gateFile+".new"), d.path(gateFile)))
	return g
}

func (g gate) open(t *testing.T) { must.Do(t, os.WriteFile(g.door.path(g.name), nil, 0o600)) }

// passages returns the requests that have come to g, and the answers to them.
func (g gate) passages(t *testing.T) (arrived, answered []passage) {
	for _, p := range g.door.journal(t) {
		if p.Gate == g.name && p.Answered {
			answered = append(answered, p)
		} else if p.Gate == g.name {
			arrived = append(arrived, p)
		}
	}
	return arrived, answered
}

func (g gate) awaitWrite(t *testing.T) {
	t.Helper()
	eventually(t, "the leader to write", func() error {
		if arrived, _ := g.passages(t); len(arrived) == 0 {
			return errors.New("nothing has come")
		}
		return nil
	})
}

// wantRefused opens g, and expects nothing that it held to take effect.
func (g gate) wantRefused(t *testing.T) {
	t.Helper()
	g.open(t)
	var arrived, answered []passage
	eventually(t, "etcd to answer the late writes", func() error {
		if arrived, answered = g.passages(t); len(answered) < len(arrived) {
			return fmt.Errorf("it has answered %d of %d", len(answered), len(arrived))
		}
		return nil
	})
	for _, p := range answered {
		if p.Revision != 0 {
			t.Errorf("a write that %s sent in an earlier term became revision %d", p.Client, p.Revision)
		}
	}
}
