package restapi

import "time"

// InstallationPath is that of the Installation.
const InstallationPath = "/providers/" + Provider + "/installation"

// An Installation is what administrators see of the parts that decide on sleep.
type Installation struct {
	// Leader is absent during an election.
	Leader Leader `json:"leader,omitzero"`
	// Nodes are those whose daemon is alive.
	Nodes []Node `json:"nodes"`
	// ScalesServices says that annotated Services are put to sleep.
	ScalesServices bool `json:"scalesServices"`
}

// A Leader is the replica of the control plane that leads.
type Leader struct {
	Name    string    `json:"name"`
	Elected time.Time `json:"elected"`
}

// A Node is a node daemon.
type Node struct {
	Name          string    `json:"name"`
	WatchingSince time.Time `json:"watchingSince"`
	// Problem is why it is missing traffic.
	Problem string `json:"problem,omitempty"`
}
