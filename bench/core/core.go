// Package core measures Core: the sidecar's store and queue, and resources through the API.
package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the core suite.
var Suite = harness.Suite{Name: "core", Rows: []string{"store", "resources"}, Systems: []string{"core"}, Run: run}

const (
	storeKeys = 1000
	probes    = 500
)

var (
	storeReads  = report.Rate("reads of the store, through the sidecar", "/s")
	storeWrites = report.Rate("writes of the store, through the sidecar", "/s")
	sidecarAdds = report.Cost("added by the sidecar to a lone read", "ms").Median()
	jobStart    = report.Cost("from Enqueue until a receiver has the job", "ms").P99()
)

func run(b *harness.Bench) {
	b.Paragraph("On one etcd that does not sync. Values are 1 KiB, and loads have %d callers.", load.Concurrency)
	var table report.Table
	out := table.Column("core")
	if b.Rows.Has("store") {
		b.Trial(func(t *harness.Trial) { measureSidecar(t, b.Rounds, b.Duration, out) })
	}
	if b.Rows.Has("resources") {
		b.Trial(func(t *harness.Trial) { measureResources(t, b.Rounds, b.Duration, out) })
	}
	out.Limit(storeReads, 5000)
	out.Limit(storeWrites, 500)
	out.Limit(resourceReads, 5000)
	out.Limit(resourceWrites, 500)
	out.Limit(sidecarAdds, 1)
	out.Limit(jobStart, 20)
	growth := out.Cell(pageCost(manyResources)).Over(out.Cell(pageCost(fewResources)))
	table.Targets = append(table.Targets, report.Target{Name: "a page among many resources against one among few", Got: growth, AtMost: true, Limit: 1.2, Unit: "×"})
	b.Print(&table)
}

func measureSidecar(t *harness.Trial, rounds int, d time.Duration, out report.Column) {
	const provider = "Bench.Data"
	etcd := must.Get(t.StartEtcd(rig.EtcdOptions{}))(t)
	must.Get(t.Start(rig.Command{Program: "warrend", Args: []string{
		"core", "--provider", provider, "--socket-dir", t.Dir, "--etcd-endpoints", etcd.URL, "--admin-port", "0",
	}}))(t)
	conn := must.Get(grpc.NewClient("unix:"+filepath.Join(t.Dir, "core.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true))))(t)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout+time.Duration(rounds)*(load.StallTimeout+2*d))
	defer cancel()

	store, queue := corepb.NewStoreServiceClient(conn), corepb.NewQueueServiceClient(conn)
	direct := etcdstore.NewRecords(t.EtcdClient(etcd.URL), provider)
	write := func(_, n int) error {
		_, err := store.Save(ctx, &corepb.SaveRequest{Key: fmt.Sprint(n % storeKeys), Value: load.Page(n % storeKeys)})
		return err
	}
	read := func(_, n int) error {
		got, err := store.Get(ctx, &corepb.GetRequest{Key: fmt.Sprint(n % storeKeys)})
		return errors.Join(err, load.Verify(got.GetEntry().GetValue(), load.Page(n%storeKeys)))
	}
	readDirectly := func(_, n int) error {
		_, err := direct.Get(ctx, fmt.Sprint("data/", n%storeKeys))
		return err
	}
	// The jobs stay leased, as finishing one is no part of its start.
	passJob := func(_, n int) error {
		if _, err := queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: "jobs", Body: load.Page(n)}); err != nil {
			return err
		}
		job, err := queue.Receive(ctx, &corepb.ReceiveRequest{Queue: "jobs", LeaseSeconds: 3600})
		return errors.Join(err, load.Verify(job.GetBody(), load.Page(n)))
	}
	must.Do(t, cmp.Or(load.Each(load.Concurrency, storeKeys, write)...))
	for range rounds {
		measureRate(storeReads, d, read, out)
		measureRate(storeWrites, d, write, out)
		times, errs := timeInTurns(probes, read, readDirectly)
		out.Add(sidecarAdds, report.Median(times[0])-report.Median(times[1]), errs...)
		times, errs = timeInTurns(probes, passJob)
		out.Add(jobStart, report.Quantile(times[0], 0.99), errs...)
	}
}

func measureRate(m report.Metric, d time.Duration, op load.Op, out report.Column) {
	got := load.Repeat(load.Concurrency, d, op)
	out.Add(m, got.PerSecond, got.Errs...)
}

// timeInTurns returns each operation's times, in milliseconds.
func timeInTurns(count int, ops ...load.Op) (times [][]float64, errs []error) {
	times = make([][]float64, len(ops))
	for n := range count {
		for i, op := range ops {
			began := time.Now()
			errs = append(errs, op(0, n))
			times[i] = append(times[i], report.Milliseconds(time.Since(began)))
		}
	}
	return times, errs
}
