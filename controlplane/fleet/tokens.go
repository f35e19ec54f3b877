package fleet

import (
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

func (f *Fleet) setTokens(w *workload, tokens []store.AgentToken) {
	for _, token := range w.tokens {
		if f.byToken[string(token.SHA256)] == w {
			delete(f.byToken, string(token.SHA256))
		}
	}
	w.tokens = tokens
	for _, token := range tokens {
		f.byToken[string(token.SHA256)] = w
	}
}

// AgentWithToken returns the RDEAgent that has a token with this SHA-256, or nil. The caller must not change it.
func (f *Fleet) AgentWithToken(hash []byte) *crds.RDEAgent {
	if w := f.byToken[string(hash)]; w != nil {
		return w.agent
	}
	return nil
}
