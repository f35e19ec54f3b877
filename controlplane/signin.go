package controlplane

import (
	"context"
	"net/url"

	"github.com/warren-rde/warren/controlplane/auth/signin"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/weblogin"
)

func (s *Server) newSignIn() (*signin.Server, error) {
	return signin.New(signin.Config{
		Settings: s.config.SignIn, PublicURL: s.settings.PublicURL,
		Authority: s.authority, Records: s.store.Records(), WaitForGateways: s.settle, Log: s.logger, Audit: s.config.Audit, Registerer: s.config.Registerer,
		WorkloadUID: func(workload string, origin *url.URL) string {
			return read(s.view, func(f *fleet.Fleet) string { return f.WorkloadUID(workload, origin) })
		},
	})
}

// SignInLink returns a URL that signs one browser in as the administrator. It returns ""
// if there is an identity provider, or no HTTPS off loopback. The replica must have been ready.
func (s *Server) SignInLink(ctx context.Context) (string, error) {
	if public := s.settings.PublicURL; s.config.SignIn.Issuer != "" || !weblogin.IsSecureOrigin(public.Scheme, public.Host) {
		return "", nil
	}
	return s.signIn.Link(ctx, restapi.BuiltInAdministrator)
}
