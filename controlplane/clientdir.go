package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/warren-rde/warren/controlplane/identity"
	"github.com/warren-rde/warren/controlplane/internal/store"
	"github.com/warren-rde/warren/internal/clientconfig"
)

const (
	adminUser          = "admin"
	adminTokenLifetime = 365 * 24 * time.Hour
)

// writeClientDir writes ca.pem and an administrator's client configuration. It
// keeps the token that is there for as long as it can, so that restarts do not
// leave a trail of valid ones.
func writeClientDir(ctx context.Context, authority *identity.Authority, dir, server string) error {
	path := filepath.Join(dir, clientconfig.FileName)
	old, _ := clientconfig.Load(path) // One that is missing or damaged has no token to keep.
	config := clientconfig.Config{Server: server, Token: old.Token, CA: string(authority.CAPEM())}

	claims, err := authority.VerifyUserToken(ctx, old.Token)
	if errors.Is(err, store.ErrUnavailable) {
		return err
	}
	if err != nil || claims.User != adminUser || !claims.Admin || time.Until(claims.Expires) < adminTokenLifetime/2 {
		if config.Token, _, err = authority.IssueUserToken(ctx, adminUser, true, adminTokenLifetime); err != nil {
			return fmt.Errorf("issuing the administrator's token: %w", err)
		}
	}

	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating the client directory: %w", err)
	}
	if err := renameio.WriteFile(filepath.Join(dir, "ca.pem"), authority.CAPEM(), 0o644, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("writing the CA certificate: %w", err)
	}
	return clientconfig.Write(path, config)
}
