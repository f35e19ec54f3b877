package teams

import (
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

func TestTeamsAdmitGroups(t *testing.T) {
	blue := &team{TeamProperties: restapi.TeamProperties{Members: []string{"alice", "group:devs"}}}
	for caller, want := range map[*usertoken.Claims]bool{
		{User: "alice"}:                          true,
		{User: "bob", Groups: []string{"devs"}}:  true,
		{User: "eve", Groups: []string{"alice"}}: false,
		{User: "devs"}:                           false,
		{User: "group:devs"}:                     false,
	} {
		if blue.admits(caller) != want {
			t.Errorf("%+v: want %v", caller, want)
		}
	}
	if errs := validateTeam(restapi.Team{Properties: &restapi.TeamProperties{Members: []string{"group:devs", "group:"}}}); len(errs) != 1 {
		t.Errorf("got %v, want the empty group refused", errs)
	}
}
