package etcdmember

import (
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

func TestNextStepOfAMemberWithoutData(t *testing.T) {
	peers := []peer{{"a", "a", 2380}, {"b", "b", 2380}, {"c", "c", 2380}}
	entry := func(id types.ID, host, name string, clientURLs ...string) *membership.Member {
		m := &membership.Member{ID: id}
		m.PeerURLs, m.Name, m.ClientURLs = []string{"https://" + host + ":2380"}, name, clientURLs
		return m
	}
	ran := func(id types.ID, name string) *membership.Member {
		return entry(id, name, name, "https://"+name+":2379")
	}
	a, b, c := ran(1, "a"), ran(2, "b"), ran(3, "c")
	founder, added := entry(1, "a", "a"), entry(4, "a", "")
	for name, tt := range map[string]struct {
		lists   []memberList
		want    step
		refusal string
	}{
		"nobody has data":              {want: foundCluster},
		"the others founded first":     {lists: []memberList{{founder, b, c}, {founder, b, c}}, want: foundCluster},
		"it has run before":            {lists: []memberList{{a, b, c}, {a, b, c}}, want: removeSelf},
		"it has removed itself":        {lists: []memberList{{b, c}, {b, c}}, want: addSelf},
		"a lone member is growing":     {lists: []memberList{{b}}, want: addSelf},
		"it has added itself":          {lists: []memberList{{added, b, c}, {added, b, c}}, want: joinCluster},
		"one missed the removal":       {lists: []memberList{{b, c}, {a, b, c}}, refusal: "do not agree"},
		"one missed its first run":     {lists: []memberList{{founder, b, c}, {a, b, c}}, refusal: "do not agree"},
		"two have lost their data":     {lists: []memberList{{a, b, c}}, refusal: "most members have lost their data"},
		"a member is not in --members": {lists: []memberList{{b, ran(5, "d")}}, refusal: "does not list"},
	} {
		got, err := nextStep(peers[0], peers, tt.lists)
		if got != tt.want || (err == nil) != (tt.refusal == "") || !strings.Contains(fmt.Sprint(err), tt.refusal) {
			t.Errorf("%s: got step %d, %v; want step %d, %q", name, got, err, tt.want, tt.refusal)
		}
	}
}
