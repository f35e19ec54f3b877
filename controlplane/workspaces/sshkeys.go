package workspaces

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// MaxUserKeys is how many of an RDEAgent's SSH keys are kept free for its owner's.
const MaxUserKeys = 16

func keyDigest(line string) string {
	sum := sha256.Sum256([]byte(line))
	return hex.EncodeToString(sum[:12])
}

// setOwnerKeys replaces the keys that an RDEAgent has from its owner, and keeps the template's.
func setOwnerKeys(agent *crds.RDEAgent, origin *restapi.Origin, keys []string) {
	spec := &agent.Spec
	spec.SSHPublicKeys = slices.DeleteFunc(spec.SSHPublicKeys, func(line string) bool { return slices.Contains(origin.SSHKeys, keyDigest(line)) })
	origin.SSHKeys = nil
	for _, line := range keys {
		if !slices.Contains(spec.SSHPublicKeys, line) {
			spec.SSHPublicKeys, origin.SSHKeys = append(spec.SSHPublicKeys, line), append(origin.SSHKeys, keyDigest(line))
		}
	}
}

// SyncKeys gives all of a user's workspaces the SSH keys that the user now has.
func (c *Controller) SyncKeys(ctx context.Context, user string) error {
	var failures []error // A failure in one workspace does not hold up the others.
	err := c.eachWorkspace(ctx, "", func(agent *crds.RDEAgent, _ restapi.Origin) error {
		if agent.Spec.Owner == user {
			failures = append(failures, c.syncOverlay(ctx, agent))
		}
		return nil
	})
	return errors.Join(append(failures, err)...)
}
