package restapi

import "time"

// A Usage is what a workload was doing.
type Usage string

// The values of Usage. Only a workload with a ttl is measured as InUse or Idle; any other is Awake.
const (
	InUse   Usage = "inUse"
	Idle    Usage = "idle"
	Awake   Usage = "awake"
	Asleep  Usage = "asleep"
	Stopped Usage = "stopped"
	Offline Usage = "offline"
)

// A UsageChange begins a Usage, which lasts until the next UsageChange.
type UsageChange struct {
	From time.Time `json:"from"`
	Use  Usage     `json:"use"`
}

// History is a workload's recent past, oldest first. Its last UsageChange lasts until Now.
type History struct {
	Value []UsageChange `json:"value"`
	Now   time.Time     `json:"now"`
}
