package core

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	get, put, patch, post, remove = http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete

	things = "Test.Things"
	small  = `{"properties": {"size": 1}}`
)

// forSubtest returns the site for a subtest.
func (s *site) forSubtest(t *testing.T) *site {
	own := *s
	own.T = t
	own.admin.site, own.alice.site, own.bob.site = &own, &own, &own
	return &own
}

func TestContract(t *testing.T) {
	t.Parallel()
	shared := newSite(t)
	p, r := shared.serve(things)
	for name, test := range map[string]func(*site){
		"writes": writes, "bad input": badInput, "owners": owners, "versions": versions, "paging": paging, "documents": documents, "teams": teams,
		"SDK": azureSDK, "synchronous": synchronous, "long-running": func(s *site) { longRunning(s, p) },
		"store and queue": func(s *site) { storeAndQueue(s, p, r) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(shared.forSubtest(t))
		})
	}
}

func writes(s *site) {
	u, note := s.alice, path(things, "notes", "Diary")
	u.want("404 ResourceNotFound", patch, note, "{}")
	u.want("412", put, note, small, "If-Match", "*")
	u.want("204", remove, note, "", "If-Match", `"x"`)
	u.want("201", put, note+"?dryRun=true&api-version="+version, small)
	u.want("404", get, note, "")

	first := u.want(`201 "name":"Diary" "color":"red" "provisioningState":"Succeeded" "createdBy":"alice"`, put, note,
		`{"location": "here", "tags": {"a": "1", "b": "2"}, "properties": {"size": 2, "made": 9}}`, "If-None-Match", "*")
	etag := first.header.Get("ETag")
	if strings.Contains(first.text, "made") {
		s.Error("a user has set what is read-only:", first.text)
	}
	u.want("412", put, note, small, "If-None-Match", "*")
	if again := u.want("200", put, note, first.text, "If-Match", etag); again.header.Get("ETag") != etag {
		s.Error("putting back what was read is a change")
	}
	u.want(`200 "name":"Diary" "location":"here" "tags":{"c":"3"} "color":"blue" "size":2`, patch, strings.ToUpper(note), `{"tags": {"c": "3"}, "properties": {"color": "blue"}}`, "If-Match", etag)
	u.want("412", patch, note, "{}", "If-Match", etag)
	u.want("412", remove, note, "", "If-Match", etag)
	u.want(`200 "color":"red" "tags":{"c":"3"}`, patch, note, `{"properties": {"color": null}}`)
	u.want(`400 CannotShrink "target":"properties.size"`, put, note, small)
	u.want(`200 "name":"DIARY"`, put, path(things, "notes", "DIARY"), `{"properties": {"size": 2}}`)
	u.want("200", remove, note, "")
	u.want("204", remove, note, "")
}

func badInput(s *site) {
	u := s.user("careless")
	thing, list := path(things, "things", "bad"), path(things, "things", "")
	for _, c := range [][4]string{
		{`400 "target":"properties.size"`, put, thing, ``},
		{`400 "target":"properties.size"`, put, thing, `{"properties": {"size": "1"}}`},
		{`400 "target":"properties.size"`, put, thing, `{"properties": {"size": 1e99}}`},
		{`400 "target":"properties.size" duplicate`, put, thing, `{"properties": {"size": 1, "size": 2}}`},
		{`400 "target":"properties.colour" color`, put, thing, `{"properties": {"size": 1, "colour": "x"}}`},
		{`400 "target":"properties.parts[1].name" "target":"properties.size"`, put, thing, `{"properties": {"size": 0, "parts": [{"name": "a"}, {}]}}`},
		{`400 "target":"properties"`, put, thing, `{"properties": []}`},
		{`400 "target":"sku"`, put, thing, `{"sku": {}}`},
		{`400 "target":"tags.a"`, put, thing, `{"tags": {"a": 1}}`},
		{"400 InvalidRequestContent", put, thing, `{"properties"`},
		{"400 InvalidRequestContent", put, thing, `null`},
		{"400 InvalidRequestContent", put, thing, "{\"location\": \"\xff\"}"},
		{"400 InvalidRequestContent", put, thing, strings.Repeat(`{"a":`, 20000)},
		{"413 128", put, thing, `{"location": "` + strings.Repeat("x", 128<<10) + `"}`},
		{"400 InvalidResourceName", put, thing + "_", small},
		{"400 InvalidResourceName", put, thing + "%2Fx", small},
		{"400 InvalidResourceName", put, thing + "%E2%84%AA", small},
		{"400 InvalidResourceName", get, strings.Replace(thing, "Groups/default", "Groups/a.b", 1)},
		{"400 InvalidApiVersionParameter", put, thing + "?api-version=2020-01-01", small},
		{"400 MissingApiVersionParameter", put, thing + "?", small},
		{"400 InvalidQueryParameter", put, thing + "?dryrun=yes&api-version=" + version, small},
		{"400 $skipToken", get, list + "?$skipToken=x&api-version=" + version},
		{"400 $top", get, list + "?$top=0&api-version=" + version},
		{"404 PathNotFound", put, path(things, "widgets", "a"), small},
		{"404 InvalidResourceNamespace", put, path("No.Body", "things", "a"), small},
		{"404 SubscriptionNotFound", put, strings.Replace(thing, "default", "nobody", 1), small},
		{"404 PathNotFound", post, thing + "/explode"},
		{"404 ResourceNotFound", post, thing + "/measure"},
		{`400 "target":"grit"`, post, thing + "/polish", `{}`},
		{"400 nested", post, thing + "/polish", `{"grit": 1, "x": ` + strings.Repeat("[", 9999) + strings.Repeat("]", 9999) + "}"},
		{"404 OperationNotFound", get, "/subscriptions/default/providers/" + things + "/locations/global/operationStatuses/x.y"},
		{"404 PathNotFound", post, "/link/v1/purge", `"default"`},
		{"405", post, thing},
	} {
		if r, err := u.try(c[1], c[2], c[3]); err != nil || r.has(c[0]) != nil {
			s.Errorf("%s %s %.60s: %v %v", c[1], c[2], c[3], err, r.has(c[0]))
		}
	}
	u.want(`200 "value":[]`, get, list, "")
	user{s, "nonsense"}.want("401", get, list, "")
}

func owners(s *site) {
	thing, bobs := path(things, "things", "same"), crds.OwnerSlug("bob@example.com")+".same"
	made := s.alice.want("201", put, thing, small)
	s.alice.await("200 Succeeded", made.operation())
	s.bob.want("404", get, thing, "")
	s.bob.want("404 OperationNotFound", get, made.operation(), "")
	s.bob.want("204", remove, thing, "")
	s.bob.want("400", remove, path(things, "things", "alice.same"), "", "Warren-Call", "eyJ1c2VyIjoicm9vdCIsImFkbWluIjp0cnVlfQ==")
	s.bob.await("200 Succeeded", s.bob.want("201", put, thing, `{"properties": {"size": 2}}`).operation())
	if mine := s.bob.want(`200 "size":2`, get, path(things, "things", ""), ""); strings.Contains(mine.text, "alice") {
		s.Error("bob sees", mine.text)
	}
	s.admin.want(`200 "name":"alice.same" "name":"`+bobs+`"`, get, "/subscriptions/default/providers/"+things+"/things", "")
	s.admin.want("404", put, path(things, "things", "nobody.same"), small)
	s.admin.await("200 Succeeded", s.admin.want("202", remove, path(things, "things", bobs), "").operation())
	s.bob.want("404", get, thing, "")
	s.alice.want(`200 "size":1`, get, thing, "")

	rule := path(things, "rules", "one")
	s.alice.want("403", put, rule, small)
	s.admin.want("201", put, rule, small)
	s.bob.want(`200 "name":"one"`, get, rule, "")
	s.bob.want("403", remove, rule, "")
}

func versions(s *site) {
	note, old := path(things, "notes", "versioned"), "?api-version=2026-06-01-preview"
	s.alice.want(`400 "target":"properties.litres"`, put, note+old, small)
	s.alice.want(`201 "litres":3`, put, note+old, `{"properties": {"litres": 3}}`)
	s.alice.want(`200 "size":3`, get, note, "")
	s.alice.want(`200 "litres":4`, patch, note+old, `{"properties": {"litres": 4}}`)
	s.alice.want("400 CannotShrink", patch, note+old, `{"properties": {"litres": 1}}`)
	s.alice.want(`200 "litres":4`, get, path(things, "notes", "")+old, "")
	s.alice.want("400 InvalidApiVersionParameter", get, path(things, "rules", "")+old, "")
}

func paging(s *site) {
	u := s.user("pager")
	var got, want []string
	for i := range 12 {
		want = append(want, fmt.Sprintf("n%02d", i))
		u.want("201", put, path(things, "notes", want[i]), small)
	}
	for link := path(things, "notes", "") + "?$top=5&api-version=" + version; link != ""; {
		var page restapi.Page[restapi.Resource]
		if u.want("200", get, link, "").into(&page); len(page.Value) > 5 {
			s.Fatal("a page has", len(page.Value))
		}
		for _, r := range page.Value {
			got = append(got, r.Name)
		}
		link = page.NextLink
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Errorf("got %q", got)
	}
}

func documents(s *site) {
	s.alice.want(`200 "Test.Things/things/polish/action" "Test.Things/notes/write"`, get, "/providers/"+things+"/operations", "")
	for provider, want := range map[string]string{
		things + "/openapi.json": things + "/things/{name}/polish",
		restapi.Provider + "/openapi.json?api-version=" + restapi.Version: restapi.WorkspaceType + "/{name}",
	} {
		document, err := openapi3.NewLoader().LoadFromData([]byte(s.alice.want("200", get, "/providers/"+provider, "").text))
		s.must(err)
		s.must(document.Validate(s.Context()))
		if document.Paths.Value("/subscriptions/{team}/resourceGroups/{namespace}/providers/"+want) == nil {
			s.Errorf("%s lacks %s", provider, want)
		}
	}
}

func teams(s *site) {
	team, thing := "/subscriptions/blue?api-version=2.0", restapi.ResourcePath("blue", "sea", things+"/things", "boat")
	s.alice.want("403", put, team, "{}")
	s.admin.want(`400 "target":"state"`, put, team, `{"state": "Gone"}`)
	s.admin.want(`200 "state":"Registered"`, put, team, `{"properties": {"members": ["alice"], "namespaces": ["sea"]}}`)
	s.bob.want("404 SubscriptionNotFound", put, thing, small)
	s.alice.want("403", put, strings.Replace(thing, "sea", "default", 1), small)
	made := s.alice.want("201", put, thing, small).operation()
	s.alice.await("200 Succeeded", made)
	s.alice.want("404", get, strings.Replace(made, "/blue/", "/default/", 1), "")
	s.alice.want("201", put, restapi.ResourcePath("blue", "sea", things+"/notes", "log"), small)

	for _, state := range []string{"Warned", "Suspended"} {
		s.admin.want(`200 "members":["alice"]`, put, team, `{"state": "`+state+`"}`)
		s.alice.want("409 ReadOnlyDisabledSubscription", patch, thing, "{}")
		s.alice.want("409 ReadOnlyDisabledSubscription", post, thing+"/measure", "")
		s.alice.want("200", get, thing, "")
		s.alice.want("204", http.MethodHead, thing, "")
	}
	s.admin.warren("delete team blue", "", "error: ", "--purge")
	s.admin.warren("delete team blue --purge", "", "team/blue deleted")
	s.admin.await("404", restapi.ResourcePath("blue", "sea", things+"/things", "alice.boat"))
	s.admin.await(`200 "value":[]`, restapi.ResourcePath("blue", "", things+"/notes", ""))
}
