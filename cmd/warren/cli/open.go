package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// editorServices are the names that "warren open NAME" prefers.
var editorServices = []string{"ide", "coder", "code"}

func (o *options) openCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "open [NAME[/SERVICE]]",
		Short: "Open the console, or a workload's HTTP service, in a browser",
		Long: `Print the address of the console or of a workload's HTTP service, and open it in a browser if there is one.
Without a service it takes the one named ` + strings.Join(editorServices, ", or else ") + `, or else the first. BROWSER chooses the program.`,
		Example:           "  warren open\n  warren open studio\n  warren open studio/files",
		Args:              optionalDestination,
		ValidArgsFunction: o.completeDestinations(crds.ProtocolHTTP),
		RunE: o.withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			address, err := o.addressOf(cmd.Context(), client, args)
			if err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "%s", address)
			if err := openBrowser(address); err != nil {
				say(cmd.ErrOrStderr(), "Open that address yourself: %v", err)
			}
			return nil
		}),
	}
}

func (o *options) addressOf(ctx context.Context, client *api.Client, args []string) (string, error) {
	if len(args) == 0 {
		caller, err := client.Caller(ctx)
		return caller.Console, err
	}
	to, err := parseDestination(args[0])
	if err != nil {
		return "", err
	}
	w, err := o.findWorkload(ctx, client, to.name)
	if err != nil {
		return "", err
	}
	if to.service == "" {
		var names []string
		for _, s := range w.Services {
			if s.Protocol == crds.ProtocolHTTP {
				names = append(names, s.Name)
			}
		}
		if len(names) == 0 {
			return "", fmt.Errorf("%s has no HTTP service that you may reach; \"warren share\" adds one", typedName(w))
		}
		editors := slices.DeleteFunc(slices.Clone(editorServices), func(name string) bool { return !slices.Contains(names, name) })
		to.service = append(editors, names...)[0]
	}
	service, err := findService(w, to.service, crds.ProtocolHTTP)
	if err == nil && service.URL == "" {
		err = fmt.Errorf("%s/%s has no address yet; \"warren doctor %[1]s\" says more", typedName(w), service.Name)
	}
	return service.URL, err
}
