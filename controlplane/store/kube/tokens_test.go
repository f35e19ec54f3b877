package kube

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
)

// A step is a token that appears in the Secret, "-" for a Secret that goes,
// "+x" for a token that the API issues, or "!x" for one that it revokes.
func TestTokenRecord(t *testing.T) {
	for _, tt := range []struct {
		name, steps, valid string
		revoked            bool
	}{
		{"a new token replaces the old", "a b", "b", false},
		{"the same token again", "a a", "a", false},
		{"the Secret goes", "a -", "", false},
		{"and comes back", "a - - a", "a", false},
		{"issued tokens are left alone", "+x a b -", "x", false},
		{"an issued token outlasts its copy in the Secret", "+x x b", "x b", false},
		{"a revoked token is not admitted again", "a !a a", "", true},
		{"nor after its Secret was away", "a !a - a", "", true},
		{"nor if it was revoked meanwhile", "a - !a a", "", true},
		{"nor after another was in its place", "a !a b a", "b", true},
		{"another takes its place", "a !a b", "b", false},
	} {
		var record tokenRecord
		var err error
		for step := range strings.FieldsSeq(tt.steps) {
			switch step[0] {
			case '-':
				record, err = record.admit(nil, time.Now())
			case '+':
				record.Valid = append(record.Valid, store.AgentToken{SHA256: []byte(step[1:])})
			case '!':
				record = record.revoke([]byte(step[1:]))
			default:
				record, err = record.admit([]byte(step), time.Now())
			}
		}
		var valid []string
		for _, token := range record.Valid {
			valid = append(valid, string(token.SHA256))
		}
		if got := strings.Join(valid, " "); got != tt.valid || errors.Is(err, ErrTokenRevoked) != tt.revoked {
			t.Errorf("%s: %q are valid (%v), want %q", tt.name, got, err, tt.valid)
		}
	}
}
