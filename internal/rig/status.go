package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"

	"go.yaml.in/yaml/v3"
)

// WaitStatus is CLI.Wait for an RDEAgent in the default namespace of a site that this
// process can reach. It asks the API, because starting `warren get` for each
// look would take more processor time than the programs under test.
func (s Site) WaitStatus(name string, ok func(RDEAgent) bool) (RDEAgent, error) {
	var config struct{ Server, Token string }
	text, err := os.ReadFile(s.Config)
	if err != nil {
		return RDEAgent{}, err
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return RDEAgent{}, err
	}
	trust, err := s.TLS()
	if err != nil {
		return RDEAgent{}, err
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust}, Timeout: Patience}
	defer client.CloseIdleConnections()
	const collection = "/subscriptions/default/resourceGroups/default/providers/Warren.Core/rdeAgents/"
	request, err := http.NewRequest(http.MethodGet, config.Server+collection+name+"?api-version=2026-12-01", nil)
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
