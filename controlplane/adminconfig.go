package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/atomicfile"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	adminUser          = restapi.BuiltInAdministrator
	adminTokenLifetime = 365 * 24 * time.Hour
	caFile             = "ca.pem"
)

// writeAdminConfig stores an administrator's client configuration in the backend, and in Config.ClientDir.
func (s *Server) writeAdminConfig(ctx context.Context) error {
	server := cmp.Or(s.config.ClientServerURL, s.settings.PublicURL.String())
	if err := s.backend.saveAdminConfig(ctx, s.authority, server); err != nil || s.config.ClientDir == "" {
		return err
	}
	return writeClientDir(ctx, s.authority, s.config.ClientDir, server)
}

// adminConfig returns an administrator's client configuration. It keeps the old
// token for as long as it can, so that restarts do not leave a trail of valid ones.
func adminConfig(ctx context.Context, authority *identity.Authority, server string, old clientconfig.Config) (clientconfig.Config, error) {
	config := clientconfig.Config{Server: server, Token: old.Token, CA: string(authority.CAPEM())}
	claims, err := authority.VerifyUserToken(ctx, old.Token)
	if errors.Is(err, store.ErrUnavailable) {
		return config, err
	}
	if err != nil || claims.User != adminUser || !claims.Admin || time.Until(claims.Expires) < adminTokenLifetime/2 {
		if config.Token, _, err = authority.IssueUserToken(ctx, adminUser, true, adminTokenLifetime); err != nil {
			return config, fmt.Errorf("issuing the administrator's token: %w", err)
		}
	}
	return config, nil
}

// writeClientDir writes the CA's certificate and an administrator's client configuration.
func writeClientDir(ctx context.Context, authority *identity.Authority, dir, server string) error {
	path := filepath.Join(dir, clientconfig.FileName)
	old, _ := clientconfig.Load(path) // One that is missing or damaged has no token to keep.
	config, err := adminConfig(ctx, authority, server, old)
	if err != nil {
		return err
	}
	if err := atomicfile.Replace(filepath.Join(dir, caFile), authority.CAPEM(), 0o644); err != nil {
		return fmt.Errorf("writing the CA certificate: %w", err)
	}
	return clientconfig.Write(path, config)
}
