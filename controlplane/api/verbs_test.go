package api_test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// Every type that can be written has the same verbs, whatever it is stored in.
func TestEveryTypeHasTheSameVerbs(t *testing.T) {
	f := start(t)
	const group = "/subscriptions/default/resourceGroups/default/providers/Warren.Core/"
	for _, c := range []struct {
		name, path, body string
		// After patch, a GET shows changed, and still shows kept.
		patch, changed, kept string
		created, deleted     int
	}{
		{"RDEAgent", studio, resource("alice", 22), `{"properties": {"spec": {"sshUser": "den"}}}`, `"sshUser":"den"`, `"port":22`, 201, 200},
		{
			"template", group + "templates/plain", `{"tags": {"a": "1"}, "properties": {"workload": {"services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`,
			`{"properties": {"description": "Plain"}}`, `"description":"Plain"`, `"tags":{"a":"1"}`, 201, 200,
		},
		{"team", "/subscriptions/blue", `{"properties": {"members": ["alice"]}}`, `{"properties": {"namespaces": ["sea"]}}`, `"namespaces":["sea"]`, `"members":["alice"]`, 200, 405},
		{
			"provider", actions + "resourceProviders/Example.Data", fmt.Sprintf(`{"properties": {"address": %q}}`, f.silentAddress()),
			fmt.Sprintf(`{"properties": {"address": %q}}`, f.silentAddress()), `"address":"127.0.0.1:`, `"name":"Example.Data"`, 201, 200,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, url := &fixture{T: t, url: f.url, admin: f.admin}, c.path+version
			f.expect(404, "HEAD", url, "")
			f.expect(404, "PATCH", url, c.patch, "If-Match", "*")
			f.expect(412, "PUT", url, c.body, "If-Match", "*")

			first := f.expect(c.created, "PUT", url, c.body, "If-None-Match", "*").header.Get("ETag")
			f.expect(412, "PUT", url, c.body, "If-None-Match", "*")
			f.expect(412, "PATCH", url, c.patch, "If-Match", `"other"`)
			f.expect(400, "PATCH", url, `{"properties": null}`)
			f.expect(400, "PATCH", url, `{"properties": {"unheardOf": 1}}`)
			f.expect(400, "PATCH", url, `[]`)
			f.expect(200, "PATCH", url+"&dryRun=true", c.patch)
			if change := f.expect(200, "PATCH", url, "{}").header.Get("Warren-Change"); change != "unchanged" {
				t.Errorf("an empty patch: %s", change)
			}
			if head := f.expect(204, "HEAD", url, ""); first == "" || head.header.Get("ETag") != first {
				t.Errorf("the ETag was %s, and without a change is %s", first, head.header.Get("ETag"))
			}

			patched := f.expect(200, "PATCH", strings.ToUpper(c.path)+version, c.patch, "If-Match", first)
			second, got := patched.header.Get("ETag"), f.expect(200, "GET", url, "")
			if second == first || got.header.Get("ETag") != second || patched.header.Get("Warren-Change") != "configured" {
				t.Errorf("the ETag was %s, the patch got %v, and a GET %v", first, patched.header, got.header)
			}
			if !strings.Contains(got.text, c.changed) || !strings.Contains(got.text, c.kept) {
				t.Errorf("got %s, want %s and %s in it", got.text, c.changed, c.kept)
			}
			f.expect(412, "PUT", url, c.body, "If-Match", first)

			if c.deleted == 200 {
				f.expect(412, "DELETE", url, "", "If-Match", first)
			}
			f.expect(c.deleted, "DELETE", url, "", "If-Match", second)
			if c.deleted == 200 {
				f.expect(404, "HEAD", url, "")
				f.expect(204, "DELETE", url, "", "If-Match", second)
			}
		})
	}
}

func TestPatchOfAnRDEAgent(t *testing.T) {
	f := start(t)
	f.expect(201, "PUT", studioURL, resource("alice", 22))
	spec := func(fields string) string { return `{"properties": {"spec": {` + fields + `}}}` }
	for _, c := range []struct {
		fields    string
		suspended bool
	}{
		{`"suspended": true`, true}, {`"sshUser": "den"`, true}, {`"suspended": false`, false}, {`"suspended": true`, true}, {`"suspended": null`, false},
	} {
		if got := f.expect(200, "PATCH", studioURL, spec(c.fields)); got.Properties.Spec.Suspended != c.suspended {
			t.Errorf("after %s: %s", c.fields, got.text)
		}
	}
	for fields, target := range map[string]string{`"owner": "bob"`: "properties.spec.owner", `"services": [{"name": "ssh", "port": 0, "protocol": "TCP"}]`: "properties.spec.services[0].port"} {
		if got := f.expect(400, "PATCH", studioURL, spec(fields)); got.Error.Target != target {
			t.Errorf("%s: %s", fields, got.text)
		}
	}
	alice, bob := as(f.token("alice", false, time.Hour)), as(f.token("bob", false, time.Hour))
	f.expect(403, "PATCH", studioURL, spec(`"sshUser": "mine"`), alice...)
	f.expect(204, "HEAD", studioURL, "", alice...)
	f.expect(404, "HEAD", studioURL, "", bob...)
}

func TestConcurrentPatchesAllCount(t *testing.T) {
	f := start(t)
	f.expect(201, "PUT", studioURL, resource("alice", 22))
	const patches = 8
	var writers sync.WaitGroup
	for i := range patches {
		writers.Go(func() {
			if r, err := f.send("PATCH", studioURL, fmt.Sprintf(`{"properties": {"metadata": {"labels": {"l%d": "x"}}}}`, i)); r.status != 200 {
				t.Errorf("got %d %s, %v", r.status, r.text, err)
			}
		})
	}
	writers.Wait()
	if labels := f.expect(200, "GET", studioURL, "").Properties.Metadata.Labels; len(labels) != patches {
		t.Errorf("the labels are %v", labels)
	}
}

func TestConcurrentPatchesOfRecordsAllCount(t *testing.T) {
	f := start(t)
	for path, c := range map[string]struct {
		body   string
		fields []string
	}{
		"/subscriptions/blue": {`{}`, []string{`"members":["alice"]`, `"namespaces":["sea"]`, `"workspacesPerUser":7`}},
		"/subscriptions/default/resourceGroups/default/providers/Warren.Core/templates/plain": {
			`{"properties": {"workload": {"services": [{"name": "web", "port": 80, "protocol": "HTTP"}]}}}`,
			[]string{`"description":"Plain"`, `"sharing":{"extraPorts":1}`, `"parameters":[{"name":"a","type":"string"}]`},
		},
	} {
		_, err := f.send("PUT", path+version, c.body)
		f.must(err)
		var writers sync.WaitGroup
		for _, field := range c.fields {
			writers.Go(func() {
				if r, err := f.send("PATCH", path+version, `{"properties": {`+field+`}}`); r.status != 200 {
					t.Errorf("%s: got %d %s, %v", field, r.status, r.text, err)
				}
			})
		}
		writers.Wait()
		got := f.expect(200, "GET", path+version, "").text
		for _, field := range c.fields {
			if !strings.Contains(got, field) {
				t.Errorf("%s is missing from %s", field, got)
			}
		}
	}
}

// A condition must not tell a user whether something that is hidden from them exists, or has changed.
func TestConditionsRevealNothing(t *testing.T) {
	f := start(t)
	bob := as(f.token("bob", false, time.Hour))
	for _, c := range []struct {
		path, body    string
		created, read int
	}{
		{studio, resource("alice", 22), 201, 404},
		{"/subscriptions/blue", `{"properties": {"members": ["alice"]}}`, 200, 404},
		{actions + "resourceProviders/Example.Data", fmt.Sprintf(`{"properties": {"address": %q}}`, f.silentAddress()), 201, 403},
	} {
		expectHidden := func(etag string) {
			for method, status := range map[string]int{"GET": c.read, "HEAD": c.read, "PUT": 403, "PATCH": 403} {
				for _, condition := range []string{"If-Match", "If-None-Match"} {
					if got := f.expect(status, method, c.path+version, "", append(bob, condition, etag)...); got.header.Get("ETag") != "" {
						t.Errorf("%s %s has an ETag", method, c.path)
					}
				}
			}
		}
		expectHidden("*")
		etag := f.expect(c.created, "PUT", c.path+version, c.body).header.Get("ETag")
		expectHidden("*")
		expectHidden(etag)
	}
}

// silentAddress returns a port of the test's own, on which no sidecar answers.
func (f *fixture) silentAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}
