package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

const (
	// parallelDryRuns hides the round trip to a distant server. Writes are made
	// one by one, as their order decides who gets a contested name or port.
	parallelDryRuns = 8
	// maxSuggestions keeps the advice short when a whole fleet is applied.
	maxSuggestions = 5
)

func (o *options) applyCommand() *cobra.Command {
	var files []string
	var dryRun string
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or replace RDEAgents, workspaces, templates, teams and providers",
		Long: `Create or replace what is in YAML or JSON manifests: the kinds RDEAgent,
Workspace, WorkspaceTemplate, Team and ResourceProvider.

Everything is checked first, here and by the server. If anything is wrong,
nothing is applied. Only what needs a team or a template from the same manifests
is checked after that has been applied.`,
		Example: `  warren apply -f studio.yaml
  warren apply -f manifests/ --dry-run
  warren get studio -o yaml | warren apply -f -`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			mode, err := dryRunMode(cmd, dryRun)
			switch {
			case err != nil:
				return err
			case len(args) > 0 && o.typed["dry-run"] && dryRunModes[args[0]] != "":
				return usageError(cmd, fmt.Errorf("the mode needs an equals sign, as in: --dry-run=%s", args[0]))
			case len(args) > 0:
				return usageError(cmd, fmt.Errorf("every file needs its own -f, as in: -f %s", shellQuote(args[0])))
			case len(files) == 0:
				return usageError(cmd, errors.New("name a manifest with -f FILE, or standard input with -f -"))
			}
			objects, err := o.readManifests(cmd, files)
			if err != nil {
				return fmt.Errorf("nothing was applied:\n%w", err)
			}
			if mode == "client" {
				for _, object := range objects {
					say(cmd.OutOrStdout(), "%s is valid (dry run)", o.referenceTo(object))
				}
				return nil
			}
			return o.apply(cmd, objects, mode == "server")
		},
	}
	addFileFlag(cmd, &files)
	addDryRunFlag(cmd, &dryRun)
	return cmd
}

func addFileFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "manifest `file`, directory of them, or - for standard input; may be repeated")
	completeFlag(cmd, "filename", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
}

func (o *options) readManifests(cmd *cobra.Command, files []string) ([]manifest.Object, error) {
	objects, err := manifest.Read(files, cmd.InOrStdin(), o.namespace)
	var problems manifest.Problems
	for _, object := range objects {
		if o.typed["namespace"] && object.Namespace != o.namespace {
			problems = append(problems, object.Problem("metadata.namespace", fmt.Sprintf("is %q, but -n says %q; drop one of them", object.Namespace, o.namespace)))
		}
	}
	for _, object := range objects {
		if t, _ := o.targetOf(object); o.typed["team"] && t.team != o.team {
			problems = append(problems, object.Problem("metadata.labels", fmt.Sprintf("name the team %q, but --team says %q; drop one of them", t.team, o.team)))
		}
	}
	if problems != nil {
		return nil, problems
	}
	return objects, err
}

func (o *options) apply(cmd *cobra.Command, objects []manifest.Object, dryRun bool) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	out := cmd.OutOrStdout()

	slices.SortStableFunc(objects, func(a, b manifest.Object) int { return rank(a) - rank(b) })
	changes, err := o.rehearse(cmd, client, objects)
	if err != nil {
		return err
	}
	if dryRun {
		for i, object := range objects {
			say(out, "%s %s (dry run)", o.referenceTo(object), changes[i])
		}
		return nil
	}

	var waiting []*crds.RDEAgent
	for i, object := range objects {
		var agent *crds.RDEAgent
		var change api.Change
		t, isResource := o.targetOf(object)
		if isResource {
			change, err = applyResource(cmd, client, t, object, false)
		} else {
			agent, change, err = client.Apply(cmd.Context(), object.RDEAgent, object.Suspended, false)
		}
		if err != nil {
			return fmt.Errorf("stopped at %s, after %d of %d; it is safe to apply again: %w", o.referenceTo(object), i, len(objects), err)
		}
		say(out, "%s %s", o.referenceTo(object), change)
		if object.Kind == manifest.KindWorkspace {
			if err := o.showWorkspace(cmd, client, t); err != nil {
				return err
			}
		}
		if isResource {
			continue
		}
		if err := printAddresses(out, agent, client.Server().Hostname()); err != nil {
			return err
		}
		warn(cmd.ErrOrStderr(), agent)
		if agent.Spec.Suspended && object.Suspended == nil {
			say(out, "  It stays stopped until: warren start %s", agent.Name+namespaceFlag(agent))
		}
		if needsAgent(agent) {
			waiting = append(waiting, agent)
		}
	}
	o.suggestAgents(out, client, waiting)
	return nil
}

// rehearse dry-runs every object, and returns all that the server objects to.
func (o *options) rehearse(cmd *cobra.Command, client *api.Client, objects []manifest.Object) ([]api.Change, error) {
	changes, problems := make([]api.Change, len(objects)), make([]manifest.Problems, len(objects))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(parallelDryRuns)
	for i, object := range objects {
		group.Go(func() (err error) {
			if o.needsAnother(object, objects) {
				changes[i] = "not checked"
				return nil
			} else if t, ok := o.targetOf(object); ok {
				if changes[i], err = applyResource(cmd, client, t, object, true); errors.As(err, &problems[i]) {
					return nil
				}
				return err
			}
			_, changes[i], err = client.Apply(ctx, object.RDEAgent, object.Suspended, true)
			refusal, ok := errors.AsType[*api.Error](err)
			if !ok || len(refusal.Details) == 0 {
				return err
			}
			for _, detail := range refusal.Details {
				problems[i] = append(problems[i], object.Problem(strings.TrimPrefix(detail.Target, "properties."), detail.Message))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	if all := slices.Concat(problems...); len(all) > 0 {
		return nil, fmt.Errorf("nothing was applied:\n%w", all)
	}
	return changes, nil
}

// rank puts what others may need first.
func rank(object manifest.Object) int { return slices.Index(manifest.ResourceKinds, object.Kind) }

// needsAnother reports whether an object's team or template is among the others.
func (o *options) needsAnother(object manifest.Object, all []manifest.Object) bool {
	t, ok := o.targetOf(object)
	return ok && t.apiType != "" && slices.ContainsFunc(all, func(other manifest.Object) bool {
		return other.Kind == manifest.KindTeam && other.Name == t.team ||
			other.Kind == manifest.KindTemplate && other.Name == object.Properties["template"]
	})
}

func (o *options) referenceTo(object manifest.Object) string {
	if t, ok := o.targetOf(object); ok {
		return t.String()
	}
	return reference(object.Name)
}

func printAddresses(w io.Writer, agent *crds.RDEAgent, tcpHost string) error {
	t := newTable(w, "  ")
	for _, service := range agent.Status.Services {
		all := addresses(service, tcpHost)
		if len(all) == 0 {
			all = []string{cmp.Or(closedPort(agent, service), "no address")}
		}
		t.row(append([]string{service.Name}, all...)...)
	}
	return t.Flush()
}

// closedPort says how to reach a TCP service that is not public, and why it has no
// address. For any other service it returns "".
func closedPort(agent *crds.RDEAgent, status crds.ServiceStatus) string {
	name := cmp.Or(agent.Spec.Alias, agent.Name)
	reach := "warren forward " + name + "/" + status.Name
	if status.Name == sshService {
		reach = "warren ssh " + name
	}
	reach += namespaceFlag(agent)
	for _, service := range agent.Spec.EffectiveServices() {
		switch {
		case service.Name != status.Name, status.Port != 0, service.Protocol != crds.ProtocolTCP, service.Access == crds.AccessPublic:
		case service.Access != "":
			return reach + " (no public port, as its access is " + string(service.Access) + ")"
		// Nothing else can have kept it from a port.
		case meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionPortsAssigned):
			return reach + " (no public port, by this server's default)"
		}
	}
	return ""
}

func namespaceFlag(agent *crds.RDEAgent) string {
	if agent.Namespace == crds.DefaultNamespace {
		return ""
	}
	return " -n " + agent.Namespace
}

// warn tells of what was accepted but will not work as its author expects.
func warn(w io.Writer, agent *crds.RDEAgent) {
	bad := map[string]metav1.ConditionStatus{
		crds.ConditionConflict:      metav1.ConditionTrue,
		crds.ConditionPortsAssigned: metav1.ConditionFalse,
		crds.ConditionIdleSleep:     metav1.ConditionFalse,
		crds.ConditionSleepBlocked:  metav1.ConditionTrue,
		crds.ConditionIsolated:      metav1.ConditionFalse,
	}
	for _, condition := range agent.Status.Conditions {
		if status, ok := bad[condition.Type]; ok && condition.Status == status {
			say(w, "warning: %s: %s", reference(agent.Name), condition.Message)
		}
	}
}

func needsAgent(agent *crds.RDEAgent) bool {
	hasPod := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionPodReady) != nil
	return agent.Status.Agent == nil && !hasPod && !agent.Spec.Suspended && !meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict)
}
