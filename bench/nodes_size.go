//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/coordination"
)

// plateauGrowth is the most that a database that has levelled off grows in the last third of the load.
const plateauGrowth = 1.05

// A sizeWatch follows the size of etcd's database, free pages included.
type sizeWatch struct {
	client *clientv3.Client
	// sizes has one for each second, in bytes, and revisions those at the time.
	sizes     []float64
	revisions []int64
}

// run returns when ctx ends.
func (w *sizeWatch) run(ctx context.Context) (err error) {
	pace(ctx, time.Second, func(int) bool {
		var status *clientv3.StatusResponse
		if status, err = w.client.Status(ctx, w.client.Endpoints()[0]); err == nil {
			w.sizes, w.revisions = append(w.sizes, float64(status.DbSize)), append(w.revisions, status.Header.Revision)
		}
		return err == nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// plateau returns the last size, and whether it has stopped growing because history is being dropped.
func (w *sizeWatch) plateau(ctx context.Context) (size float64, reached bool, err error) {
	if len(w.sizes) == 0 {
		return 0, false, errors.New("etcd never told its size")
	}
	size = w.sizes[len(w.sizes)-1]
	_, err = w.client.Get(ctx, coordination.Prefix, clientv3.WithRev(w.revisions[len(w.revisions)/3]))
	if !errors.Is(err, rpctypes.ErrCompacted) {
		return size, false, err
	}
	return size, size <= plateauGrowth*w.sizes[2*len(w.sizes)/3], nil
}
