package dataplane

import "github.com/warren-rde/warren/internal/fdstore"

// UseStore has the gateway open its users' ports through store. It must come before Run.
func (g *Gateway) UseStore(store *fdstore.Store) { g.stages.Listeners.Store = store }
