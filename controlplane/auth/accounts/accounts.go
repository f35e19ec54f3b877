// Package accounts records which of an identity provider's subjects has which
// user name, and who has been offboarded. A user of tokens alone has no record.
package accounts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/warren-rde/warren/controlplane/core/storage"
)

// The reasons for which someone may not have a name.
var (
	ErrOffboarded = errors.New("the user has been offboarded")
	ErrTaken      = errors.New("the user name belongs to another account of the identity provider")
)

// A Subject is one person to one identity provider, for good.
type Subject struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
}

type account struct {
	User       string  `json:"user"`
	Subject    Subject `json:"subject,omitzero"`
	Offboarded bool    `json:"offboarded,omitempty"`
	// Barred was offboarded when the name was taken from it, and cannot claim it back.
	Barred Subject `json:"barred,omitzero"`
}

// Names may have slashes, and subjects anything.
func key(prefix, text string) string {
	sum := sha256.Sum256([]byte(text))
	return prefix + hex.EncodeToString(sum[:])
}

func (s Subject) key() string { return key("subjects/", s.Issuer+" "+s.ID) }

func get(ctx context.Context, records storage.Store, user string) (a account, err error) {
	err = update(ctx, records, user, func(stored *account) error {
		a = *stored
		return nil
	})
	return a, err
}

func update(ctx context.Context, records storage.Store, user string, change func(*account) error) error {
	return storage.Update(ctx, records, key("accounts/", user), func(r *storage.Record) (_ storage.Edit, err error) {
		a := account{User: user}
		if r.ETag != "" {
			if err := json.Unmarshal(r.Value, &a); err != nil {
				return storage.Keep, err
			}
		}
		before := a
		if err := change(&a); err != nil || a == before {
			return storage.Keep, err
		}
		r.Value, err = json.Marshal(a)
		return storage.Write, err
	})
}

// Bind returns a subject's user name: the one that it has had, or at its first sign-in
// the one that it claims. So a new e-mail address neither loses workspaces nor gains any.
func Bind(ctx context.Context, records storage.Store, subject Subject, claimed string) (user string, err error) {
	err = storage.Update(ctx, records, subject.key(), func(r *storage.Record) (storage.Edit, error) {
		if r.ETag != "" {
			user = string(r.Value)
			if a, err := get(ctx, records, user); err != nil || a.Subject == subject {
				return storage.Keep, err
			}
		}
		user, r.Value = claimed, []byte(claimed)
		return storage.Write, update(ctx, records, user, func(a *account) error {
			if a.Subject != (Subject{}) && a.Subject != subject || a.Barred == subject {
				return ErrTaken
			}
			a.Subject = subject
			return nil
		})
	})
	return user, err
}

// Check fails with ErrOffboarded. Call it after reading the generation for a new
// token: an offboarding that it misses then revokes that token.
func Check(ctx context.Context, records storage.Store, user string) error {
	a, err := get(ctx, records, user)
	if err == nil && a.Offboarded {
		return ErrOffboarded
	}
	return err
}

// Offboard makes Check fail. It reports whether a subject has the name.
func Offboard(ctx context.Context, records storage.Store, user string) (bound bool, err error) {
	err = update(ctx, records, user, func(a *account) error {
		a.Offboarded, bound = true, a.Subject != Subject{}
		return nil
	})
	return bound, err
}

// Reinstate undoes Offboard. With rebind, the name goes to the next subject that claims it.
func Reinstate(ctx context.Context, records storage.Store, user string, rebind bool) error {
	return update(ctx, records, user, func(a *account) error {
		switch {
		case !rebind:
			a.Barred = Subject{}
		case a.Offboarded:
			a.Barred, a.Subject = cmp.Or(a.Subject, a.Barred), Subject{}
		default:
			a.Subject = Subject{}
		}
		a.Offboarded = false
		return nil
	})
}
