package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/rig"
)

const (
	fewResources, manyResources = 1000, 100000
	resourcePage                = 100
)

var (
	resourceReads  = metric{label: "GETs of a template, through a gateway and with a token", unit: "/s"}
	resourceWrites = metric{label: "PUTs of one, each validated, announced and followed by a job", unit: "/s"}
)

func pageCost(among int) metric {
	return metric{label: fmt.Sprintf("a page of %d among %s, mean", resourcePage, wholeNumber(among)), unit: "ms", lowerIsBetter: true}
}

// A caller uses the HTTP API, on templates.
type caller struct {
	client      *http.Client
	base, token string
}

func (c caller) url(namespace, name string) string {
	return c.base + api.ResourcePath(api.DefaultTeam, namespace, api.TemplateType, name) + "?api-version=" + api.Version
}

// call returns the body of a success that holds a text.
func (c caller) call(method, url, body, want string) ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.client.Do(request)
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

func (c caller) put(namespace, name string, n uint64) error {
	description := fmt.Sprintf("%01000d", n)
	_, err := c.call(http.MethodPut, c.url(namespace, name),
		`{"properties": {"description": "`+description+`", "workload": {"services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`, description)
	return err
}

// pager follows a list, and starts again at its end.
func (c caller) pager(namespace string) task {
	var link string
	return func(uint64) error {
		if link == "" {
			link = c.url(namespace, "") + fmt.Sprint("&$top=", resourcePage)
		}
		var page api.ResourceList
		body, err := c.call(http.MethodGet, link, "", "value")
		if err = errors.Join(err, json.Unmarshal(body, &page)); err == nil && len(page.Value) != resourcePage {
			err = fmt.Errorf("a page has %d", len(page.Value))
		}
		link = page.NextLink
		return err
	}
}

func (b *bench) measureResources(r *rig.Rig, record recorder) error {
	in, err := install(r, 1, 1)
	if err != nil {
		return err
	}
	config, errConfig := clientconfig.Load(in.Config)
	store, client, errEtcd := openStore(in.etcdURL, api.Provider)
	if err := errors.Join(errConfig, errEtcd); err != nil {
		return err
	}
	defer client.Close()
	c := caller{&http.Client{Timeout: stall, Transport: &http.Transport{MaxIdleConnsPerHost: crowd}}, "http://" + in.gateways[0].Addr(in.HTTPPort), config.Token}
	defer c.client.CloseIdleConnections()
	if err := errors.Join(fill(c, store, "few", fewResources), fill(c, store, "many", manyResources)); err != nil {
		return err
	}

	few, many := c.pager("few"), c.pager("many")
	for range b.rounds {
		b.rate(resourceReads, func(n uint64) error {
			_, err := c.call(http.MethodGet, c.url("many", fmt.Sprint("t", n%manyResources)), "", api.Succeeded)
			return err
		}, record)
		times, errs := inTurns(manyResources/resourcePage/4, few, many)
		record(pageCost(fewResources), errs, mean(times[0]))
		record(pageCost(manyResources), errs, mean(times[1]))
	}
	// These come last, as they leave work in the queues.
	for round := range b.rounds {
		b.rate(resourceWrites, func(n uint64) error { return c.put("written", fmt.Sprintf("r%d-%d", round, n), n) }, record)
	}
	return nil
}

// fill makes one template through the API, and copies its record, which is much faster.
func fill(c caller, records store.Records, namespace string, count int) error {
	ctx, prefix := context.Background(), "resources/templates/default/-/"+namespace+"/t"
	if err := c.put(namespace, "t0", 0); err != nil {
		return err
	}
	var first store.Record
	err := rig.Poll(rig.Timeout, func() (err error) {
		if first, err = records.Get(ctx, prefix+"0"); first.Work != nil {
			return errors.New("it is still being announced")
		}
		return err
	})
	if err != nil {
		return err
	}
	return spread(crowd, count-1, func() worker {
		return task(func(n uint64) error {
			_, err := records.Save(ctx, store.Record{Key: fmt.Sprint(prefix, n+1), Value: first.Value})
			return err
		})
	}).first
}
