package uplink

import (
	"strings"
	"testing"
)

func TestNewRefusesBadAddresses(t *testing.T) {
	for want, config := range map[string]Config{
		"--control-plane is missing":                {},
		`--control-plane "warren" is not HOST:PORT`: {ControlPlanes: []string{"warren"}},
		"--xds-server is missing":                   {Foreign: &Foreign{}},
		`--xds-server "ads" is not HOST:PORT`:       {Foreign: &Foreign{Addresses: []string{"ads"}}},
	} {
		if _, err := New(config); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
