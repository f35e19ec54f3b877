package core

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
)

const (
	fewResources, manyResources = 1000, 100000
	pageLength                  = 100
)

var (
	resourceReads  = report.Rate("GETs of a template, through a gateway and with a token", "/s")
	resourceWrites = report.Rate("PUTs of one, each validated, announced and followed by a job", "/s")
)

func pageCost(among int) report.Metric {
	return report.Cost(fmt.Sprintf("a page of %d among %s, mean", pageLength, report.Count(among)), "ms")
}

func measureResources(t *harness.Trial, rounds int, d time.Duration, out report.Column) {
	in := t.Install(1, 1)
	c := templateClient{
		http: &http.Client{Timeout: load.StallTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: load.Concurrency}},
		base: "http://" + in.Gateways[0].Addr(in.HTTPPort), token: must.Get(clientconfig.Load(in.Config))(t).Token,
	}
	defer c.http.CloseIdleConnections()
	records := etcdstore.NewRecords(t.EtcdClient(in.EtcdURL), restapi.Provider)
	fill(t, c, records, "few", fewResources)
	fill(t, c, records, "many", manyResources)

	few, many := c.pager("few"), c.pager("many")
	for range rounds {
		measureRate(resourceReads, d, func(_, n int) error {
			_, err := c.call(http.MethodGet, c.url("many", fmt.Sprint("t", n%manyResources)), "", restapi.Succeeded)
			return err
		}, out)
		times, errs := timeInTurns(manyResources/pageLength/4, few, many)
		out.Add(pageCost(fewResources), mean(times[0]), errs...)
		out.Add(pageCost(manyResources), mean(times[1]), errs...)
	}
	// These come last, as they leave work in the queues.
	for round := range rounds {
		measureRate(resourceWrites, d, func(_, n int) error { return c.put("written", fmt.Sprintf("r%d-%d", round, n), n) }, out)
	}
}

func mean(samples []float64) (sum float64) {
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}

// fill makes one template through the API, and copies its record, which is much faster.
func fill(t *harness.Trial, c templateClient, records store.Records, namespace string, count int) {
	ctx, prefix := context.Background(), "resources/templates/default/-/"+namespace+"/t"
	must.Do(t, c.put(namespace, "t0", 0))
	var first store.Record
	t.Eventually(func() (err error) {
		first, err = records.Get(ctx, prefix+"0")
		if first.Work != nil {
			return errors.New("it is still being announced")
		}
		return err
	})
	must.Do(t, cmp.Or(load.Each(load.Concurrency, count-1, func(_, n int) error {
		_, err := records.Save(ctx, store.Record{Key: fmt.Sprint(prefix, n+1), Value: first.Value})
		return err
	})...))
}

// A templateClient calls the HTTP API. Unlike restapi.Client it neither retries nor decodes, and it keeps many connections.
type templateClient struct {
	http        *http.Client
	base, token string
}

func (c templateClient) url(namespace, name string) string {
	return c.base + restapi.ResourcePath(restapi.DefaultTeam, namespace, restapi.TemplateType, name) + "?api-version=" + restapi.Version
}

// call returns the body of the answer, which must be a success that contains want.
func (c templateClient) call(method, url, body, want string) ([]byte, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode/100 != 2 || !bytes.Contains(answer, []byte(want))) {
		err = fmt.Errorf("%s: %.200s", response.Status, answer)
	}
	return answer, err
}

func (c templateClient) put(namespace, name string, n int) error {
	description := fmt.Sprintf("%01000d", n)
	_, err := c.call(http.MethodPut, c.url(namespace, name),
		`{"properties": {"description": "`+description+`", "workload": {"services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`, description)
	return err
}

// pager follows a list, and starts again at its end.
func (c templateClient) pager(namespace string) load.Op {
	var page restapi.Page[restapi.Resource]
	return func(int, int) error {
		body, err := c.call(http.MethodGet, cmp.Or(page.NextLink, fmt.Sprint(c.url(namespace, ""), "&$top=", pageLength)), "", "value")
		page = restapi.Page[restapi.Resource]{}
		if err := errors.Join(err, json.Unmarshal(body, &page)); err != nil || len(page.Value) == pageLength {
			return err
		}
		return fmt.Errorf("a page has %d", len(page.Value))
	}
}
