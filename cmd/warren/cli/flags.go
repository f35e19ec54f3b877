package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee \"%s --help\"", err, cmd.CommandPath())
}

func (a *app) usagef(format string, args ...any) error {
	return usageError(a.cmd, fmt.Errorf(format, args...))
}

// argumentCount is cobra.RangeArgs with an error that says what to give.
func argumentCount(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, errors.New("give "+what))
		}
		return nil
	}
}

func oneArgument(what string) cobra.PositionalArgs {
	return argumentCount(1, 1, "exactly one argument, "+what)
}

// dryRunModes maps every spelling of --dry-run's value to the mode that it means.
var dryRunModes = map[string]string{"none": "none", "false": "none", "server": "server", "true": "server", "client": "client"}

// manifestFlags are the flags that apply and delete share.
type manifestFlags struct {
	files  []string
	dryRun string
}

func (f *manifestFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "read manifests from this `file` or directory, or with - from standard input; may be repeated")
	completeFlag(cmd, "filename", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	cmd.Flags().StringVar(&f.dryRun, "dry-run", "none", "change nothing; the `mode` server asks the server what would change, and client checks without a server")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	completeFlag(cmd, "dry-run", choices("server", "client", "none"))
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		mode, ok := dryRunModes[f.dryRun]
		if !ok {
			return usageError(cmd, fmt.Errorf("--dry-run must be server, client or none, not %q", f.dryRun))
		}
		f.dryRun = mode
		return nil
	}
}

// readManifests refuses objects that contradict an explicit -n or --team.
func (a *app) readManifests(files []string) ([]manifest.Object, error) {
	objects, err := manifest.Read(files, a.cmd.InOrStdin(), a.namespace)
	var problems manifest.Problems
	for _, object := range objects {
		t := a.targetOf(object)
		if a.Explicit["namespace"] && t.Namespace != a.namespace {
			problems = append(problems, object.Problem("metadata.namespace", fmt.Sprintf("is %q, but -n says %q; drop one of them", t.Namespace, a.namespace)))
		}
		if a.Explicit["team"] && t.Team != a.team {
			problems = append(problems, object.Problem("metadata.labels", fmt.Sprintf("name the team %q, but --team says %q; drop one of them", t.Team, a.team)))
		}
	}
	if problems != nil {
		return nil, problems
	}
	return objects, err
}

func (a *app) targetOf(object manifest.Object) resource.Target {
	return resource.Target{Kind: resource.KindNamed(object.Kind), Team: cmp.Or(object.Labels[restapi.TeamLabel], a.team), Namespace: object.Namespace, Name: object.Name}
}

// dependenciesFirst orders objects so that those which others may depend on come first.
func dependenciesFirst(x, y manifest.Object) int {
	return slices.Index(manifest.ResourceKinds, x.Kind) - slices.Index(manifest.ResourceKinds, y.Kind)
}
