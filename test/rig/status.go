package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// WaitStatus is CLI.Wait for the gateway's site. It asks the API, because starting `warren get` for each
// look would take more processor time than the programs under test.
func (g *Gateway) WaitStatus(name string, ok func(RDEAgent) bool) (RDEAgent, error) {
	var config struct{ Token string }
	text, err := os.ReadFile(filepath.Join(g.Dir, "config"))
	if err != nil {
		return RDEAgent{}, err
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return RDEAgent{}, err
	}
	client := &http.Client{Transport: &http.Transport{}, Timeout: Patience}
	defer client.CloseIdleConnections()
	namespace, short := path.Split(name)
	resource := path.Join("/subscriptions/default/resourceGroups", cmp.Or(namespace, "default"), "providers/Warren.Core/rdeAgents", short)
	request, err := http.NewRequest(http.MethodGet, "http://"+g.Addr(g.HTTPPort)+resource+"?api-version=2026-12-01", nil)
	if err != nil {
		return RDEAgent{}, err
	}
	request.Header.Set("Authorization", "Bearer "+config.Token)
	return waitFor(name, ok, func(string) (RDEAgent, error) { return fetchRDEAgent(client, request) })
}

func fetchRDEAgent(client *http.Client, request *http.Request) (RDEAgent, error) {
	response, err := client.Do(request)
	if err != nil {
		return RDEAgent{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return RDEAgent{}, err
	}
	if response.StatusCode != http.StatusOK {
		return RDEAgent{}, fmt.Errorf("%s: %s: %s", request.URL, response.Status, body)
	}
	var resource struct{ Properties RDEAgent }
	err = json.Unmarshal(body, &resource)
	return resource.Properties, err
}

// waitFor gets an RDEAgent until ok accepts it.
func waitFor(name string, ok func(RDEAgent) bool, get func(name string) (RDEAgent, error)) (a RDEAgent, err error) {
	err = Poll(Patience, func() error {
		if a, err = get(name); err == nil && !ok(a) {
			return fmt.Errorf("the status of %s is still %+v", name, a.Status)
		}
		return err
	})
	return a, err
}
