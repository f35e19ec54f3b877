package sleep

import (
	"encoding/json"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestStoredPhases(t *testing.T) {
	type record struct {
		Always  Phase `json:"always"`
		Omitted Phase `json:"omitted,omitempty"`
	}
	for phase, want := range map[Phase]string{
		Awake:  `{"always":"awake"}`,
		Asleep: `{"always":"asleep","omitted":"asleep"}`,
	} {
		if got := string(must.Get(json.Marshal(record{phase, phase}))(t)); got != want {
			t.Errorf("%v is stored as %s, want %s", phase, got, want)
		}
		read := record{Always: Waking}
		must.Do(t, json.Unmarshal([]byte(want), &read))
		if read != (record{phase, phase}) {
			t.Errorf("%s is read as %+v", want, read)
		}
	}
}
