// Package overview serves what can only be read of an installation: its workloads as each
// user may see them, its leader and nodes, its proxies, and annotated Kubernetes Services.
package overview

import (
	"context"
	"net/http"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/restapi"
)

// API has what the routes work with. Fields are required unless they say otherwise.
type API struct {
	// Entries is fleet.Fleet's. Changes wait while it calls keep.
	Entries      func(keep func(fleet.Entry) bool) []fleet.Entry
	Settings     fleet.Settings
	Installation func(context.Context) (restapi.Installation, error)
	// Proxies lists those of all replicas.
	Proxies func(context.Context) ([]proxystatus.Proxy, error)
	// Services is set if annotated Services are put to sleep, in the namespaces of Scopes, where "" is all.
	Services *services.Scaler
	Scopes   []string
}

// Routes returns the routes. All but the list of workloads are for administrators.
func (a *API) Routes() []provider.Route {
	return append([]provider.Route{
		{Method: http.MethodGet, Path: restapi.WorkloadsPath, Handle: a.listWorkloads, Query: append([]string{"all", "name", "search"}, arm.Paging...), AnyUser: true},
		{Method: http.MethodGet, Path: restapi.InstallationPath, Handle: a.getInstallation},
		{Method: http.MethodGet, Path: restapi.ActionPath("proxies"), Handle: a.listProxies},
		{Method: http.MethodGet, Path: restapi.ResourcePath("{team}", "", restapi.ServiceType, ""), Handle: a.listServices, Query: arm.Paging},
	}, a.serviceType().Routes()...)
}

func (a *API) getInstallation(r *provider.Request) (arm.Response, error) {
	installation, err := a.Installation(r.Context())
	installation.ScalesServices = a.Services != nil
	return arm.OK(installation), err
}

func (a *API) listProxies(r *provider.Request) (arm.Response, error) {
	proxies, err := a.Proxies(r.Context())
	return arm.OK(restapi.Page[proxystatus.Proxy]{Value: proxies}), err
}
