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

// An interceptor runs inside each member of etcd and sees the writes that only a leader may make.
// It records who made them, which etcd's history does not say, and can delay them as a slow network
// would. Its value is a directory that the members and the test share.
type interceptor string

const (
	journalFile = "etcd-journal"
	// blockFile contains the name of the current writeBlock, and the key prefix that it applies to.
	blockFile = "etcd-gate"
)

func (i interceptor) path(name string) string { return filepath.Join(string(i), name) }

func (i interceptor) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
	txn, _ := request.(*etcdserverpb.TxnRequest)
	keys := slices.DeleteFunc(keysWritten(txn), func(key string) bool { return !leaderOnly(key) })
	if len(keys) == 0 {
		return serve(ctx, request)
	}
	var p writeRecord
	from, _ := peer.FromContext(ctx)
	p.Client = from.Addr.(*net.TCPAddr).IP.String()
	current, _ := os.ReadFile(i.path(blockFile)) // Without the file, nothing is blocked.
	if name, prefix, _ := strings.Cut(string(current), " "); strings.HasPrefix(keys[0], prefix) {
		p.Block = name
	}
	if err := i.appendRecord(p); err != nil {
		return nil, err
	}
	for p.Block != "" && !i.isReleased(p.Block) {
		time.Sleep(10 * time.Millisecond)
	}
	// A request that was sent takes effect even if its sender has died since.
	response, err := serve(context.WithoutCancel(ctx), request)
	if err != nil {
		return nil, err
	}
	if answer := response.(*etcdserverpb.TxnResponse); wrote(answer) {
		p.Revision = answer.Header.Revision
	}
	p.Answered = true
	return response, i.appendRecord(p)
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

func (i interceptor) appendRecord(p writeRecord) error {
	file, err := os.OpenFile(i.path(journalFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(p), file.Close())
}

func (i interceptor) isReleased(block string) bool {
	_, err := os.Stat(i.path(block))
	return err == nil
}

func (i interceptor) journal(t *testing.T) (journal []writeRecord) {
	for line := range strings.Lines(string(must.Get(os.ReadFile(i.path(journalFile)))(t))) {
		if strings.HasSuffix(line, "\n") {
			var p writeRecord
			must.Do(t, json.Unmarshal([]byte(line), &p))
			journal = append(journal, p)
		}
	}
	return journal
}

// A writeBlock delays writes until it is released.
type writeBlock struct {
	interceptor interceptor
	name        string
}

// blockWrites delays the writes under a prefix with a new writeBlock. Earlier blocks keep delaying
// the writes that they have, and get no new ones.
func (i interceptor) blockWrites(t *testing.T, prefix string) writeBlock {
	b := writeBlock{i, rand.Text()}
	must.Do(t, os.WriteFile(i.path(blockFile+".new"), []byte(b.name+" "+prefix), 0o600))
	must.Do(t, os.Rename(i.path(blockFile+".new"), i.path(blockFile)))
	return b
}

func (b writeBlock) release(t *testing.T) {
	must.Do(t, os.WriteFile(b.interceptor.path(b.name), nil, 0o600))
}

// writeRecords returns the requests that the block has delayed, and the answers to them.
func (b writeBlock) writeRecords(t *testing.T) (arrived, answered []writeRecord) {
	for _, p := range b.interceptor.journal(t) {
		if p.Block == b.name && p.Answered {
			answered = append(answered, p)
		} else if p.Block == b.name {
			arrived = append(arrived, p)
		}
	}
	return arrived, answered
}

func (b writeBlock) awaitWrite(t *testing.T) {
	t.Helper()
	eventually(t, "the leader to write", func() error {
		if arrived, _ := b.writeRecords(t); len(arrived) == 0 {
			return errors.New("nothing has come")
		}
		return nil
	})
}

// wantRefused releases the block, and expects none of the delayed writes to take effect.
func (b writeBlock) wantRefused(t *testing.T) {
	t.Helper()
	b.release(t)
	var arrived, answered []writeRecord
	eventually(t, "etcd to answer the late writes", func() error {
		arrived, answered = b.writeRecords(t)
		if len(answered) < len(arrived) {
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
