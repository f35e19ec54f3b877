package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/test/rig"
)

var coreSuite = suite{
	name: "core", rows: []string{"store", "resources"}, contenders: []string{sidecar},
	run: func(b *bench) error {
		b.printf("\nOn one etcd that does not sync. Values are 1 KiB, and loads have %d callers.\n", crowd)
		var res results
		var err error
		if b.rows.has("store") {
			err = b.withRig(func(r *rig.Rig) error { return b.measureSidecar(r, res.of(sidecar)) })
		}
		if b.rows.has("resources") {
			err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return b.measureResources(r, res.of(sidecar)) }))
		}
		b.figures(&res)
		growth := res.cell(pageCost(manyResources), sidecar).over(res.cell(pageCost(fewResources), sidecar))
		b.targets([]target{
			limitOn(&res, storeReads, sidecar, 5000), limitOn(&res, storeWrites, sidecar, 500),
			limitOn(&res, resourceReads, sidecar, 5000), limitOn(&res, resourceWrites, sidecar, 500),
			limitOn(&res, sidecarAdds, sidecar, 1), limitOn(&res, jobStart, sidecar, 20),
			{"a page among many resources against one among few", growth, true, 1.2, "×"},
		})
		return err
	},
}

const (
	sidecar    = "core"
	storeKeys  = 1000
	coreProbes = 500
)

var (
	storeReads  = metric{label: "reads of the store, through the sidecar", unit: "/s"}
	storeWrites = metric{label: "writes of the store, through the sidecar", unit: "/s"}
	sidecarAdds = metric{label: "added by the sidecar to a lone read, median", unit: "ms", lowerIsBetter: true}
	jobStart    = metric{label: "from Enqueue until a receiver has the job, 99th percentile", unit: "ms", lowerIsBetter: true}
)

func openStore(url, namespace string) (store.Records, *clientv3.Client, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, DialTimeout: rig.Timeout, Logger: zap.NewNop()})
	return etcdstore.NewRecords(client, namespace), client, err
}

func (b *bench) measureSidecar(r *rig.Rig, record recorder) error {
	const namespace = "Bench.Data"
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	if err != nil {
		return err
	}
	_, errStart := r.Start(command("warrend", "core", "--provider", namespace, "--socket-dir", r.Dir, "--etcd-endpoints", etcd.URL, "--admin-port", "0"))
	conn, errDial := grpc.NewClient("unix:"+filepath.Join(r.Dir, "core.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	direct, client, errEtcd := openStore(etcd.URL, namespace)
	if err := errors.Join(errStart, errDial, errEtcd); err != nil {
		return err
	}
	defer conn.Close()
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout+time.Duration(b.rounds)*(stall+2*b.duration))
	defer cancel()

	store := corepb.NewStoreServiceClient(conn)
	write := task(func(n uint64) error {
		_, err := store.Save(ctx, &corepb.SaveRequest{Key: fmt.Sprint(n % storeKeys), Value: excerpt(n%storeKeys, pageSize)})
		return err
	})
	read := task(func(n uint64) error {
		got, err := store.Get(ctx, &corepb.GetRequest{Key: fmt.Sprint(n % storeKeys)})
		return errors.Join(err, verify(got.GetEntry().GetValue(), excerpt(n%storeKeys, pageSize)))
	})
	readDirectly := task(func(n uint64) error {
		_, err := direct.Get(ctx, fmt.Sprint("data/", n%storeKeys))
		return err
	})
	if errs := spread(crowd, storeKeys, func() worker { return write }); errs.count > 0 {
		return errs.first
	}
	for range b.rounds {
		b.rate(storeReads, read, record)
		b.rate(storeWrites, write, record)
		times, errs := inTurns(coreProbes, read, readDirectly)
		record(sidecarAdds, errs, median(times[0])-median(times[1]))
		times, errs = inTurns(coreProbes, passJob(ctx, corepb.NewQueueServiceClient(conn)))
		record(jobStart, errs, quantile(times[0], 0.99))
	}
	return nil
}

func (b *bench) rate(m metric, do task, record recorder) {
	got := repeat(crowd, b.duration, func() worker { return do })
	record(m, got.errs, got.perSecond)
}

// inTurns returns each task's times, in milliseconds.
func inTurns(count int, tasks ...task) (times [][]float64, errs tally) {
	times = make([][]float64, len(tasks))
	for n := range uint64(count) {
		for i, do := range tasks {
			began := time.Now()
			errs.note(do(n))
			times[i] = append(times[i], time.Since(began).Seconds()*1e3)
		}
	}
	return times, errs
}

// passJob leaves its jobs leased, as finishing one is no part of its start.
func passJob(ctx context.Context, queue corepb.QueueServiceClient) task {
	return func(n uint64) error {
		if _, err := queue.Enqueue(ctx, &corepb.EnqueueRequest{Queue: "jobs", Body: excerpt(n, pageSize)}); err != nil {
			return err
		}
		job, err := queue.Receive(ctx, &corepb.ReceiveRequest{Queue: "jobs", LeaseSeconds: 3600})
		return errors.Join(err, verify(job.GetBody(), excerpt(n, pageSize)))
	}
}
