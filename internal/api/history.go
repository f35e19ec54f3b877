package api

import "time"

// A Use is what a workload was doing.
type Use string

// The uses. Only a workload with a ttl is measured as InUse or Idle; any other is Awake.
const (
	InUse   Use = "inUse"
	Idle    Use = "idle"
	Awake   Use = "awake"
	Asleep  Use = "asleep"
	Stopped Use = "stopped"
	Offline Use = "offline"
)

// A Mark begins a Use, which lasts until the next Mark.
type Mark struct {
	From time.Time `json:"from"`
	Use  Use       `json:"use"`
}

// History is a workload's recent past, oldest first. Its last Mark lasts until Now.
type History struct {
	Value []Mark    `json:"value"`
	Now   time.Time `json:"now"`
}
