package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// WaitStatus is CLI.Wait for the gateway's site. It asks the API, because starting `warren get` for each
// poll would take more processor time than the programs under test.
func (g *Gateway) WaitStatus(name string, ok func(RDEAgent) bool) (RDEAgent, error) {
	var config struct{ Token string }
	text, err := os.ReadFile(filepath.Join(g.Dir, "config"))
	if err != nil {
		return RDEAgent{}, err
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return RDEAgent{}, err
	}
	namespace, short := path.Split(name)
	resource := path.Join("/subscriptions/default/resourceGroups", cmp.Or(namespace, "default"), "providers/Warren.Core/rdeAgents", short)
	return waitFor(name, ok, func(string) (RDEAgent, error) {
		var answer struct{ Properties RDEAgent }
		body, err := httpGet("http://"+g.Addr(g.HTTPPort)+resource+"?api-version=2026-12-01", http.Header{"Authorization": {"Bearer " + config.Token}})
		if err == nil {
			err = json.Unmarshal([]byte(body), &answer)
		}
		return answer.Properties, err
	})
}

// waitFor gets an RDEAgent until ok accepts it.
func waitFor(name string, ok func(RDEAgent) bool, get func(name string) (RDEAgent, error)) (a RDEAgent, err error) {
	err = Poll(Timeout, func() error {
		a, err = get(name)
		if err == nil && !ok(a) {
			return fmt.Errorf("the status of %s is still %+v", name, a.Status)
		}
		return err
	})
	return a, err
}
