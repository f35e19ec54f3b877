package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/browser"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// editorServices are the services that "warren open NAME" prefers, in this order.
var editorServices = []string{"ide", "coder", "code"}

func (a *app) openCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "open [NAME[/SERVICE]]",
		Short: "Open the console, or a workload's HTTP service, in a browser",
		Long: `Print the address of the console or of a workload's HTTP service, and open it in a browser if there is one.
The default service is the one named ` + strings.Join(editorServices, ", or else ") + `, or else the first. BROWSER chooses the browser.`,
		Example:           "  warren open\n  warren open studio\n  warren open studio/files",
		Args:              argumentCount(0, 1, optionalDestination),
		ValidArgsFunction: a.completeDestinations(crds.ProtocolHTTP),
		RunE: func(_ *cobra.Command, args []string) error {
			address, err := a.addressToOpen(args)
			if err != nil {
				return err
			}
			a.stdout.Linef("%s", address)
			if err := browser.Open(address); err != nil {
				a.stderr.Linef("Open that address yourself: %v", err)
			}
			return nil
		},
	}
}

func (a *app) addressToOpen(args []string) (string, error) {
	if len(args) == 0 {
		if err := a.connect(); err != nil {
			return "", err
		}
		caller, err := a.client.Caller(a.ctx)
		return caller.Console, err
	}
	w, name, err := a.lookUpDestination(args[0])
	if err != nil {
		return "", err
	}
	name = cmp.Or(name, defaultHTTPService(w))
	if name == "" {
		return "", fmt.Errorf("%s has no HTTP service that you may reach; \"warren share\" adds one", shortName(w))
	}
	service, err := findService(w, name, crds.ProtocolHTTP)
	if err == nil && service.URL == "" {
		err = fmt.Errorf("%s/%s has no address yet; \"warren doctor %[1]s\" says more", shortName(w), service.Name)
	}
	return service.URL, err
}

func defaultHTTPService(w restapi.Workload) string {
	for _, name := range editorServices {
		if _, err := findService(w, name, crds.ProtocolHTTP); err == nil {
			return name
		}
	}
	return find(w.Services, func(s restapi.WorkloadService) bool { return s.Protocol == crds.ProtocolHTTP }).Name
}
