package core

import (
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
)

func TestBuiltinTemplates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.admin.warren("apply -f -", manifestHead+"Team\nmetadata: {name: blue}\nspec: {members: [alice], namespaces: [one, two]}", "created")
	s.alice.warren("get template python --team blue -n two", "", "(built in)")
	s.admin.warren("delete template python", "", "error: ", "is built in")

	// An administrator's template replaces the built-in one in its namespace alone, however a list is paged.
	replacement := strings.Replace(webTemplate("web"), "{name: web}", "{name: python, namespace: one}", 1)
	s.admin.warren("apply -f - --team blue", replacement, "template/python created")
	for _, top := range []string{"1", "3", "200"} {
		var got []string
		for next := restapi.ResourcePath("blue", "", restapi.TemplateType, "") + "?api-version=" + restapi.Version + "&$top=" + top; next != ""; {
			reply, err := s.alice.try(get, next, "")
			s.must(err)
			var page restapi.Page[restapi.Resource]
			reply.into(&page)
			for _, r := range page.Value {
				got = append(got, strings.Split(r.ID, "/")[4]+"/"+r.Name+r.Tags[restapi.BuiltInTag])
			}
			next = page.NextLink
		}
		slices.Sort(got)
		const want = "one/default* one/expose* one/go* one/node* one/python two/default* two/expose* two/go* two/node* two/python*"
		if got := strings.ReplaceAll(strings.Join(got, " "), "true", "*"); got != want {
			t.Errorf("in pages of %s: %s", top, got)
		}
	}
	s.admin.warren("delete template python --team blue -n one", "", "deleted")
	s.alice.warren("get template python --team blue -n one", "", "(built in)")
}

func TestCreateWithoutAnEngineMakesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, flags := range []string{"--repo https://git.example.test/team/shop", "--image debian", "--template python"} {
		s.alice.warren("create shop "+flags, "", "error: ", "container engine", "warren expose")
	}
	s.alice.warren("create shop --repo ext::sh", "", "error: ", "--repo: must be a URL")
	s.alice.warren("create shop --image debian --secret TOKEN", "", "error: ", "--secret: ", "TOKEN")
	s.alice.warren("create shop --template python --image debian", "", "error: ", "--image: the template allows no image but its own")
	s.alice.warren("create shop --template expose --repo https://git.example.test/shop", "", "error: ", "takes no repository")
	s.alice.warren("get workspaces", "", "No workspaces")
	s.alice.warren("get", "", "No RDEAgents")

	s.alice.warren("create laptop --template expose", "", "workspace/laptop created")
	s.alice.warren("restart laptop --rebuild", "", "error: ", "has no container")
	s.alice.warren("delete laptop --volumes --owner bob", "", "workspace/laptop deleted")
	s.alice.warren("delete laptop --volumes --owner bob", "", "error: ", "administrator")
}

func TestCommandsTakeOwnerAndName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.alice.warren("create laptop --template expose", "", "created")
	s.alice.warren("create desk --template expose", "", "created")
	s.admin.warren("get alice.laptop", "", "ws-alice-laptop")
	s.admin.warren("describe alice.laptop", "", "ws-alice-laptop")
	s.admin.warren("logs alice.laptop", "", "error: ", "ws-alice-laptop")
	s.admin.warren("get alice.laptop -n other", "", "error: ", "add -n default")
	s.alice.warren("describe alice.laptop", "", "ws-alice-laptop")

	s.bob.warren("describe alice.laptop", "", "error: ", "no workload named alice.laptop")
	s.alice.warren("share laptop/ssh --with bob@example.com", "")
	s.bob.warren("stop alice.laptop", "", "error: ", "only its owner or an administrator")

	s.admin.warren("delete alice.laptop", "", "workspace/alice.laptop deleted")
	s.alice.warren("delete alice.desk", "", "workspace/desk deleted")
}
