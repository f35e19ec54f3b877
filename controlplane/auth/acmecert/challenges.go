package acmecert

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/routing"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

// deliveryTimeout is how long a challenge waits for proxies that are behind.
const deliveryTimeout = 15 * time.Second

// challengeStorage is a certmagic.Storage that sends challenges to the gateways and stores
// everything else. certmagic shares a challenge with other servers by storing it.
type challengeStorage struct {
	certmagic.Storage
	xds *xdsserver.Server
}

// challengeHost reports whether a storage key belongs to a challenge, and returns its host.
func challengeHost(key string) (host string, ok bool) {
	return strings.TrimSuffix(path.Base(key), ".json"), path.Base(path.Dir(key)) == "challenge_tokens"
}

// Store waits until the gateways can answer a challenge, because certmagic next asks the CA to
// validate it.
func (c challengeStorage) Store(ctx context.Context, key string, value []byte) error {
	host, ok := challengeHost(key)
	if !ok {
		return c.Storage.Store(ctx, key, value)
	}
	answer, err := challengeCertificate(value)
	if err != nil {
		return fmt.Errorf("answering the challenge: %w", err)
	}
	c.xds.Apply(routing.Update{Challenges: map[string]*routing.Certificate{host: answer}})

	// A busy gateway is worth waiting for, since a CA counts the challenges that fail.
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	for {
		c.xds.WaitForAcks(ctx)
		if !slices.ContainsFunc(c.xds.Proxies(), func(p proxystatus.Proxy) bool { return !p.InSync }) || !backoff.Sleep(ctx, pollInterval) {
			return nil
		}
	}
}

func (c challengeStorage) Delete(ctx context.Context, key string) error {
	host, ok := challengeHost(key)
	if !ok {
		return c.Storage.Delete(ctx, key)
	}
	c.xds.Apply(routing.Update{Challenges: map[string]*routing.Certificate{host: nil}})
	return nil
}

func challengeCertificate(stored []byte) (*routing.Certificate, error) {
	var challenge acme.Challenge
	if err := json.Unmarshal(stored, &challenge); err != nil {
		return nil, err
	}
	answer, err := acmez.TLSALPN01ChallengeCert(challenge)
	if err != nil {
		return nil, err
	}
	return encode(answer)
}
