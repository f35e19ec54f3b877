package controlplane

import (
	"context"
	"net/url"

	"github.com/warren-rde/warren/controlplane/apiserver"
	"github.com/warren-rde/warren/controlplane/auth/signin"
	warrenapi "github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/weblogin"
)

func (s *Server) newSignIn(api apiserver.Config, v *view) (*signin.Server, error) {
	return signin.New(signin.Config{
		Settings: s.config.SignIn, PublicURL: s.settings.PublicURL,
		Authority: api.Authority, Records: api.Records, Settle: api.Settle, Log: api.Log, Audit: api.Audit, Registerer: api.Registerer,
		Serving: func(workload string, origin *url.URL) string {
			v.mu.Lock()
			defer v.mu.Unlock()
			return v.fleet.Serving(workload, origin)
		},
	})
}

// SignInLink returns a URL that signs one browser in as the administrator. It returns ""
// if there is an identity provider, or no HTTPS off loopback. The replica must have been ready.
func (s *Server) SignInLink(ctx context.Context) (string, error) {
	if public := s.settings.PublicURL; s.config.SignIn.Issuer != "" || !weblogin.Safe(public.Scheme, public.Host) {
		return "", nil
	}
	return s.signIn.Link(ctx, warrenapi.BuiltInAdministrator)
}
