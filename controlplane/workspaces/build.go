package workspaces

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

func newAgent(namespace, owner, workspace string) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: restapi.WorkspaceAgentName(owner, workspace), Annotations: map[string]string{}},
		Spec:       crds.RDEAgentSpec{Owner: owner, Alias: workspace},
	}
}

// blankCopy returns a workspace's RDEAgent without all that its template made.
func blankCopy(old *crds.RDEAgent) *crds.RDEAgent {
	agent := newAgent(old.Namespace, old.Spec.Owner, old.Spec.Alias)
	maps.Copy(agent.Annotations, old.Annotations)
	agent.Labels, agent.Spec.Suspended = old.Labels, old.Spec.Suspended
	return agent
}

// adopt has the runtime run a workspace's container.
func (c *Controller) adopt(ctx context.Context, agent *crds.RDEAgent) error {
	if err := runtime.Adopt(ctx, c.Runtime, agent); err != nil {
		return refuse("NoRuntime", "", `the workspace needs a container, but %v; to reach a machine of your own instead, run "warren expose PORT" on it`, err)
	}
	return nil
}

// build fills in a blank RDEAgent from a template, the inputs in origin and the plan that the
// RDEAgent may have. It leaves out the overlay.
func (c *Controller) build(t *template, agent *crds.RDEAgent, origin restapi.Origin) error {
	values, err := t.resolve(origin.Parameters)
	if err := cmp.Or(err, t.checkSource(origin.Source)); err != nil {
		return err
	}
	origin = restapi.Origin{
		Team: origin.Team, Template: origin.Template, Parameters: origin.Parameters, Digest: t.digest,
		Source: origin.Source, Personal: origin.Personal, Problem: origin.Problem,
	}
	origin.OwnerPorts, err = t.render(agent, values, func(p parameter, _, reason string) refusals { return invalid(parametersPath+p.Name, "%s", reason) })
	if err != nil {
		return err
	}
	switch spec := &agent.Spec; {
	case spec.WorkloadContainer == nil:
	case c.Runtime.Traits(agent).Managed || agent.Annotations[runtime.Annotation] != "":
		err = c.buildContainer(t, agent, &origin)
	case !sameSource(origin.Source, restapi.Source{}):
		err = refuse("NoRuntime", "", `you run this workspace's agent yourself; "warren restart --rebuild %s" gives it a container`, spec.Alias)
	default:
		// The workspace is older than the server's runtime, and keeps its outside agent. The SSH user was the image's.
		spec.WorkloadContainer, spec.PodTemplate, spec.Storage, spec.Setup, spec.Build, spec.SSHUser = nil, nil, nil, nil, nil, ""
	}
	agent.Annotations[restapi.OriginAnnotation] = toJSON(origin)
	return err
}

// buildContainer adds to the template's container what its owner and the repository have asked for.
func (c *Controller) buildContainer(t *template, agent *crds.RDEAgent, origin *restapi.Origin) error {
	spec, source := &agent.Spec, origin.Source
	if !t.has("autoPorts") {
		spec.AutoPorts = crds.MaxAutoPorts // The overlay lowers it to the template's extraPorts.
	}
	if source.Image != "" {
		spec.WorkloadContainer.Image, _ = t.resolveImage(source.Image) // checkSource has passed it.
		spec.Build = nil
	}
	planJSON, planned := agent.Annotations[restapi.PlanAnnotation]
	if s := spec.Setup; s != nil {
		if source.Repo != "" {
			s.Repo, s.Ref = source.Repo, source.Ref
		}
		s.Dotfiles, s.Secrets = cmp.Or(origin.Personal.Dotfiles, s.Dotfiles), source.Secrets
		s.GitName, s.GitEmail = cmp.Or(s.GitName, origin.Personal.GitName), cmp.Or(s.GitEmail, origin.Personal.GitEmail)
		s.Inspect = s.Repo != "" && source.Image == "" && !planned
		if origin.Folder = s.Home; s.Repo != "" {
			origin.Folder = setup.Config{Directory: s.Directory, Repo: s.Repo}.CloneDir()
		}
	}
	if isInspecting(agent) {
		prepareInspection(spec)
	}
	if t.IDE {
		if err := t.addIDE(spec); err != nil {
			return err
		}
	}
	if errs := slices.Concat(agent.Validate(), runtime.Refusals(c.Runtime, agent)); len(errs) > 0 {
		var problems refusals
		for _, err := range errs {
			problems = append(problems, invalid("properties.template", "this server cannot run the template's workload%s: %s", strings.TrimPrefix(err.Field, "spec"), err.ErrorBody())...)
		}
		return problems
	}
	if !planned || spec.Setup == nil || origin.Problem != "" {
		return nil
	}
	var plan setup.Plan
	if err := json.Unmarshal([]byte(planJSON), &plan); err != nil {
		return invalid("", `the annotation %s is damaged; "warren restart --rebuild" replaces it`, restapi.PlanAnnotation)
	}
	if err := c.applyPlan(t, agent, origin, plan); err != nil {
		origin.Problem = oneLine(err.Error(), maxProblem)
	}
	return nil
}

func isInspecting(agent *crds.RDEAgent) bool {
	return agent.Spec.Setup != nil && agent.Spec.Setup.Inspect
}

// prepareInspection lets Warren's image, which has a user of its own, read and write the workspace's volume.
// It runs as root unless the template says how its containers are to run.
func prepareInspection(spec *crds.RDEAgentSpec) {
	spec.Build, spec.Setup.Processes = nil, nil
	pod := cmp.Or(podOf(spec).SecurityContext, new(corev1.PodSecurityContext))
	own := cmp.Or(spec.WorkloadContainer.SecurityContext, new(corev1.SecurityContext))
	if cmp.Or(own.RunAsUser, pod.RunAsUser) == nil && !*cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot, new(false)) {
		own.RunAsUser = new(int64(0))
		spec.WorkloadContainer.SecurityContext = own
	}
}
