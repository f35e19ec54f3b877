// Package accounts binds an identity provider's subjects to user names, and records who has been
// offboarded. A user who only ever uses tokens has no record until they are offboarded.
package accounts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/warren-rde/warren/controlplane/store"
)

// These errors say why a person may not use a user name.
var (
	ErrOffboarded = errors.New("the user has been offboarded")
	ErrTaken      = errors.New("the user name belongs to another account of the identity provider")
)

// A Subject is an identity provider's permanent ID for one person.
type Subject struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
}

type account struct {
	User       string  `json:"user"`
	Subject    Subject `json:"subject,omitzero"`
	Offboarded bool    `json:"offboarded,omitempty"`
	// Barred is a subject that lost the name while it was offboarded. It cannot claim the name
	// again.
	Barred  Subject `json:"barred,omitzero"`
	Profile Profile `json:"profile,omitzero"`
}

// A Profile is what the identity provider said of a user at their last sign-in. It grants nothing.
type Profile struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
}

// SetProfile stores a user's profile.
func SetProfile(ctx context.Context, records store.Records, user string, profile Profile) error {
	return update(ctx, records, user, func(a *account) error {
		a.Profile = profile
		return nil
	})
}

// ProfileOf returns an empty profile for a user who has never signed in.
func ProfileOf(ctx context.Context, records store.Records, user string) (Profile, error) {
	a, err := get(ctx, records, user)
	return a.Profile, err
}

// hashedKey hashes text, because user names may contain slashes and subjects any character.
func hashedKey(prefix, text string) string {
	sum := sha256.Sum256([]byte(text))
	return prefix + hex.EncodeToString(sum[:])
}

func (s Subject) key() string { return hashedKey("subjects/", s.Issuer+" "+s.ID) }

func get(ctx context.Context, records store.Records, user string) (a account, err error) {
	err = update(ctx, records, user, func(stored *account) error {
		a = *stored
		return nil
	})
	return a, err
}

func update(ctx context.Context, records store.Records, user string, change func(*account) error) error {
	return store.Update(ctx, records, hashedKey("accounts/", user), func(r *store.Record) (_ store.Edit, err error) {
		a := account{User: user}
		if r.ETag != "" {
			if err := json.Unmarshal(r.Value, &a); err != nil {
				return store.Keep, err
			}
		}
		before := a
		if err := change(&a); err != nil || a == before {
			return store.Keep, err
		}
		r.Value, err = json.Marshal(a)
		return store.Write, err
	})
}

// Bind returns a subject's user name. A subject gets the claimed name at its first sign-in and
// keeps it, so a person whose e-mail address changes neither loses workspaces nor gains any.
func Bind(ctx context.Context, records store.Records, subject Subject, claimed string) (user string, err error) {
	err = store.Update(ctx, records, subject.key(), func(r *store.Record) (store.Edit, error) {
		if r.ETag != "" {
			user = string(r.Value)
			if a, err := get(ctx, records, user); err != nil || a.Subject == subject {
				return store.Keep, err
			}
		}
		user, r.Value = claimed, []byte(claimed)
		return store.Write, update(ctx, records, user, func(a *account) error {
			if a.Subject != (Subject{}) && a.Subject != subject || a.Barred == subject {
				return ErrTaken
			}
			a.Subject = subject
			return nil
		})
	})
	return user, err
}

// Check returns ErrOffboarded for an offboarded user. Call it after reading the generation for a
// new token, so that an offboarding which Check misses still revokes that token.
func Check(ctx context.Context, records store.Records, user string) error {
	a, err := get(ctx, records, user)
	if err == nil && a.Offboarded {
		return ErrOffboarded
	}
	return err
}

// Offboard marks a user as offboarded, and reports whether the name is bound to a subject.
func Offboard(ctx context.Context, records store.Records, user string) (bound bool, err error) {
	err = update(ctx, records, user, func(a *account) error {
		a.Offboarded, bound = true, a.Subject != Subject{}
		return nil
	})
	return bound, err
}

// Reinstate undoes Offboard. With rebind, the name goes to the next subject that claims it.
func Reinstate(ctx context.Context, records store.Records, user string, rebind bool) error {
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
