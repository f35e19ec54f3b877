package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/internal/api"
)

func (o *options) deleteCommand() *cobra.Command {
	var files []string
	var dryRun string
	var ignoreNotFound bool
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -f FILE)",
		Short: "Delete RDEAgents, with their tokens, ports and connections",
		Example: `  warren delete studio
  warren delete -f studio.yaml --dry-run`,
		ValidArgsFunction: o.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, err := dryRunMode(cmd, dryRun)
			if err != nil {
				return err
			}
			targets, err := o.deleteTargets(cmd, args, files)
			if err != nil {
				return err
			}
			done := "deleted"
			if mode != "none" {
				done += " (dry run)"
			}
			if mode == "client" {
				for _, target := range targets {
					say(cmd.OutOrStdout(), "%s %s", reference(target.Name), done)
				}
				return nil
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()

			var missing []string
			for _, target := range targets {
				deleted, err := client.Delete(cmd.Context(), target.Namespace, target.Name, mode == "server")
				switch {
				case err != nil:
					return fmt.Errorf("deleting %s: %w", reference(target.Name), err)
				case deleted:
					say(cmd.OutOrStdout(), "%s %s", reference(target.Name), done)
				case !ignoreNotFound:
					missing = append(missing, fmt.Sprintf("RDEAgent %q not found in namespace %q", target.Name, target.Namespace))
				}
			}
			if missing != nil {
				return &api.Error{Status: http.StatusNotFound, Code: api.CodeNotFound, Message: strings.Join(missing, "\n")}
			}
			return nil
		},
	}
	addFileFlag(cmd, &files)
	addDryRunFlag(cmd, &dryRun)
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed even if an RDEAgent does not exist")
	return cmd
}

func (o *options) deleteTargets(cmd *cobra.Command, args, files []string) ([]types.NamespacedName, error) {
	names, err := parseNames(args)
	if err != nil {
		return nil, err
	}
	if len(names) > 0 && !o.typed["filename"] {
		files = nil
	}
	if (len(names) > 0) == (len(files) > 0) {
		return nil, usageError(cmd, errors.New("say what to delete, either by name or with -f FILE"))
	}
	var targets []types.NamespacedName
	for _, name := range names {
		targets = append(targets, types.NamespacedName{Namespace: o.namespace, Name: name})
	}
	objects, err := o.readManifests(cmd, files)
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted:\n%w", err)
	}
	for _, object := range objects {
		targets = append(targets, types.NamespacedName{Namespace: object.Namespace, Name: object.Name})
	}
	return targets, nil
}
