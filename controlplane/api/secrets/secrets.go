// Package secrets keeps what a user brings to their workspaces: secrets, which are stored encrypted
// and given only to a workspace's agent, and the URL of their dotfiles.
package secrets

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
)

// API has what the routes work with.
type API struct {
	Records   store.Records
	Authority *identity.Authority
	Audit     *auditlog.Log
}

// A profile is one user's record.
type profile struct {
	Secrets  map[string]secret `json:"secrets,omitempty"`
	Dotfiles string            `json:"dotfiles,omitempty"`
}

type secret struct {
	Sealed  string    `json:"sealed"`
	Updated time.Time `json:"updated"`
}

func profileKey(user string) string { return fmt.Sprintf("profiles/%x", sha256.Sum256([]byte(user))) }

// purpose ties a sealed value to its place, so that whoever can write records cannot move it to another user.
func purpose(user, name string) string { return fmt.Sprintf("secret %q of %q", name, user) }

func decodeProfile(value []byte) (p profile, err error) {
	p.Secrets = map[string]secret{}
	if len(value) > 0 {
		err = json.Unmarshal(value, &p)
	}
	return p, err
}

func (a *API) load(ctx context.Context, user string) (profile, error) {
	stored, err := store.Load(ctx, a.Records, profileKey(user))
	if err != nil {
		return profile{}, err
	}
	return decodeProfile(stored.Value)
}

func (a *API) update(ctx context.Context, user string, change func(*profile) error) error {
	return store.Update(ctx, a.Records, profileKey(user), func(stored *store.Record) (store.Edit, error) {
		p, err := decodeProfile(stored.Value)
		if err == nil {
			err = change(&p)
		}
		if err != nil {
			return store.Keep, err
		} else if len(p.Secrets) == 0 && p.Dotfiles == "" {
			return store.Remove, nil
		}
		stored.Value, err = json.Marshal(p)
		return store.Write, err
	})
}

// Check returns a *store.Refusal unless the user has a secret of each name.
func (a *API) Check(ctx context.Context, user string, names []string) error {
	p, err := a.load(ctx, user)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return &store.Refusal{Message: "a secret's name " + err.Error()}
		} else if _, ok := p.Secrets[name]; !ok {
			return &store.Refusal{Message: fmt.Sprintf(`you have no secret %s; add it with "warren secret set %[1]s"`, name)}
		}
	}
	return nil
}

// Values decrypts the named secrets of a user. It leaves out those that have been removed.
func (a *API) Values(ctx context.Context, user string, names []string) (map[string]string, error) {
	p, err := a.load(ctx, user)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, name := range names {
		stored, ok := p.Secrets[name]
		if !ok {
			continue
		}
		var value []byte
		if !a.Authority.Unseal(purpose(user, name), stored.Sealed, &value) {
			return nil, &store.Refusal{Message: fmt.Sprintf(`the secret %s was encrypted with another key; set it again with "warren secret set %[1]s"`, name)}
		}
		values[name] = string(value)
	}
	return values, nil
}

// Dotfiles returns the URL of a user's dotfiles. It remembers one that is given, and forgets it if given is "none".
func (a *API) Dotfiles(ctx context.Context, user, given string) (string, error) {
	switch given {
	case "":
		p, err := a.load(ctx, user)
		return p.Dotfiles, err
	case "none":
		given = ""
	}
	return given, a.update(ctx, user, func(p *profile) error {
		p.Dotfiles = given
		return nil
	})
}

// RemoveAll forgets a user's secrets and dotfiles.
func (a *API) RemoveAll(ctx context.Context, user string) error {
	return a.Records.Delete(ctx, profileKey(user), store.AnyVersion)
}
