package tunnel

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestSSHKeysNeverOverfillAMessage(t *testing.T) {
	keys := FitSSHKeys(slices.Repeat([]string{"k " + strings.Repeat("<", 2000)}, 64)) // JSON spells "<" in six bytes.
	services := slices.Repeat([]Service{{strings.Repeat("a", 63), 65535, "HTTP", true, true}}, 64)
	message, err := json.Marshal(GatewayState{Services: services, SSHKeys: keys})
	if err != nil || len(message) > maxMessage || len(keys.Lines) != 4 || keys.Omitted != 60 {
		t.Errorf("%d bytes for %d keys, with %d omitted: %v", len(message), len(keys.Lines), keys.Omitted, err)
	}
}
