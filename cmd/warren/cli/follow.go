package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/setup"
)

const (
	// rebuildAnnotation has a new value for each of a workload's containers.
	rebuildAnnotation = "frp.byai.io/rebuild"
	// failureTimeout leaves the server time to pull an image again, or to fall back on the template's.
	failureTimeout = 45 * time.Second
	// statusLag is how long a status may still show a step that has ended.
	statusLag = 2 * time.Second
	// maxClones is enough for a repository and dotfiles.
	maxClones = 3
)

// A follower shows a workload's way to a container that is set up: each step, and the output
// of pulls, builds, clones and commands. It lends the user's ssh agent to a clone that needs it.
type follower struct {
	*app
	// name is the user's for the workload, and before is its rebuild before the command.
	name, agentName, before string
	// operation, unless it is nil, yields the result of the write that is being followed.
	operation <-chan error

	progress          func(string)
	lastStep, problem string
	failingSince      time.Time

	// The rest is about the container of one rebuild.
	rebuild            string
	buildLog, setupLog logTail
	// clones counts the sessions for a clone. The last ended at cloned, and began at the status clonedAt.
	clones                int
	cloned                time.Time
	clonedAt, cloneOutput string
}

// run returns once the workload is set up, or has failed in a way that waiting does not mend.
func (f *follower) run() error {
	f.progress = f.stderr.Progress()
	defer func() { f.buildLog.stop(); f.setupLog.stop() }()
	for began := time.Now(); ; {
		agent, err := f.client.Get(f.ctx, f.namespace, f.agentName)
		switch {
		case f.operation != nil && (resource.IsNotFound(err) || err == nil && agent.Annotations[rebuildAnnotation] == f.before):
			// The write has yet to reach the RDEAgent, or needs no new container.
		case errors.Is(err, restapi.ErrUnreachable) && f.operation != nil: // The operation outlasts a restart of the server.
		case err != nil:
			return fmt.Errorf("the setup goes on, but cannot be followed: %w", err)
		default:
			if done, err := f.observe(agent); done {
				return err
			}
		}
		select {
		case <-f.ctx.Done():
			return f.ctx.Err()
		case <-time.After(restapi.PollPause(began)):
		case err := <-f.operation:
			// After a repository's problem the workspace goes on to start with its template's image.
			if f.operation = nil; err != nil && resource.APIError(err).Code != restapi.CodeRepositoryProblem {
				f.buildLog.finish()
				return err
			}
		}
	}
}

// observe acts on one reading of the workload, and reports whether it was the last.
func (f *follower) observe(agent *crds.RDEAgent) (done bool, _ error) {
	if rebuild := agent.Annotations[rebuildAnnotation]; rebuild != f.rebuild {
		f.buildLog.stop()
		f.setupLog.stop()
		f.rebuild, f.buildLog, f.setupLog, f.clones, f.failingSince = rebuild, logTail{}, logTail{}, 0, time.Time{}
	}
	origin, _ := restapi.OriginOf(agent)
	if origin.Problem != f.problem && origin.Problem != "" {
		f.problem = origin.Problem
		f.progress("That has failed. Starting the template's own image, so that you can enter the workspace.")
	}
	if agent.Status.ObservedGeneration < agent.Generation || agent.Status.ObservedRebuild != f.rebuild {
		return false, nil
	}
	ready, setUp := conditionOf(agent, crds.ConditionReady), conditionOf(agent, crds.ConditionSetUp)
	inspecting := agent.Spec.Setup != nil && agent.Spec.Setup.Inspect
	reported := setUp.Status != metav1.ConditionUnknown && setUp.ObservedGeneration >= agent.Generation
	isNew := f.rebuild != f.before

	switch phase := agent.Status.Phase; {
	case phase == crds.PhaseSleeping && isNew:
		if err := f.client.RunAction(f.ctx, agent.Namespace, agent.Name, restapi.Wake); err != nil {
			return true, err
		}
		return false, nil
	case phase == crds.PhaseSuspended && isNew:
		return true, fmt.Errorf(`%s is stopped, so it is not set up yet; use "warren start %[1]s"`, f.name)
	case phase == crds.PhaseSleeping, phase == crds.PhaseSuspended, agent.Spec.Setup == nil:
		return f.operation == nil, nil
	case phase == crds.PhaseFailed:
		f.failingSince = cmp.Or(f.failingSince, time.Now())
		fallthrough
	case !reported:
		if phase != crds.PhaseReady && ready.ObservedGeneration >= agent.Generation {
			if f.buildLog.follow(f.app, agent, restapi.BuildLog); !f.buildLog.hasShown() || phase == crds.PhaseFailed {
				f.step(ready.Message)
			}
		}
		if phase == crds.PhaseFailed && time.Since(f.failingSince) > failureTimeout {
			f.buildLog.finish()
			return true, errors.New(strings.TrimSpace(f.problem + "\n" + ready.Message))
		}
		return false, nil
	}

	f.failingSince = time.Time{}
	f.buildLog.finish()
	if isNew || setUp.Reason == string(setup.Running) {
		f.setupLog.follow(f.app, agent, "")
	}
	// A repeat of the command tries a failed clone again, for which the user may now have a key or a token.
	retries := !isNew && f.clones == 0 && strings.HasPrefix(setUp.Message, setup.Cloning)
	switch state := setup.State(setUp.Reason); {
	case f.clones > 0 && setUp.Message == f.clonedAt && time.Since(f.cloned) < statusLag:
		return false, nil
	case state == setup.NeedsKey, state == setup.Failed && retries:
		f.setupLog.follow(f.app, agent, "")
		err := f.clone(agent, setUp.Message)
		return err != nil, err
	case state == setup.Running, state == setup.Done && inspecting:
		if !f.setupLog.isOpen() { // The log names the steps too.
			f.step(setUp.Message)
		}
		return false, nil
	case f.operation != nil:
		return false, nil
	}
	f.setupLog.finish()
	return true, f.conclude(agent, origin, setUp)
}

func (f *follower) step(message string) {
	if message != "" && message != f.lastStep {
		f.lastStep = message
		f.progress(message)
	}
}

// conclude lists what was left out, and returns an error unless the workspace is all that was asked for.
func (f *follower) conclude(agent *crds.RDEAgent, origin restapi.Origin, setUp *metav1.Condition) error {
	if len(origin.LeftOut) > 0 {
		f.stderr.Linef("Left out of %s:", cmp.Or(origin.File, "the repository"))
	}
	for _, line := range origin.LeftOut {
		f.stderr.Linef("  %s", line)
	}
	// A runtime says here what it has left out itself.
	if running := conditionOf(agent, crds.ConditionPodReady); running.Reason != "Running" {
		f.stderr.Linef("warning: %s", running.Message)
	}
	name := f.name + output.NamespaceFlag(agent)
	const wayIn = `You can enter it with "warren ssh %[1]s", and "warren logs %[1]s" has the output`
	switch {
	case strings.HasPrefix(origin.Problem, setup.Cloning):
		return fmt.Errorf("%s\nThe workspace exists, but has no clone yet. Correct that, and repeat the command", origin.Problem)
	case origin.Problem != "":
		return fmt.Errorf("%[2]s\nThe workspace runs its template's own image instead. "+wayIn+".\nEdit the file in the clone, and run \"warren restart --rebuild %[1]s\"", name, origin.Problem)
	case setUp.Status == metav1.ConditionTrue:
		return nil
	case agent.Spec.Setup.Inspect:
		return fmt.Errorf("the repository could not be read: %s\nTry again with \"warren restart --rebuild %s\"", setUp.Message, name)
	}
	if waiting := conditionOf(agent, crds.ConditionUpToDate); waiting.Status == metav1.ConditionFalse {
		f.stderr.Linef("warning: %s", waiting.Message)
	}
	return fmt.Errorf("the workspace runs, but its setup failed: %[2]s\n"+wayIn, name, setUp.Message)
}

// clone lets a clone that waits, or has failed, go on in a session of its own. The status has its result.
func (f *follower) clone(agent *crds.RDEAgent, why string) error {
	if f.clones == maxClones {
		return fmt.Errorf("%s\nThe clone cannot be started from here: %s\nRepeat the command to try again", why, f.cloneOutput)
	}
	w, err := f.findWorkload(f.ctx, crds.OwnerSlug(agent.Spec.Owner)+"."+cmp.Or(agent.Spec.Alias, agent.Name))
	if err != nil {
		return err
	} else if !w.Mine {
		return fmt.Errorf("%s\nOnly its owner can go on, with \"warren create %s\"", why, w.Name)
	}
	// Code in the workspace can claim to need a key, so the claim alone does not get it one.
	overSSH := func(url string) bool {
		return url != "" && (!strings.Contains(url, "://") || strings.HasPrefix(url, "ssh://"))
	}
	forward := "ForwardAgent=no"
	switch s := agent.Spec.Setup; {
	case overSSH(s.Repo), overSSH(s.Dotfiles) && (s.Repo == "" || f.Explicit["dotfiles"]):
		forward = "ForwardAgent=yes"
		f.step("Forwarding your ssh agent, for the clone alone.")
	case overSSH(s.Dotfiles) && strings.HasPrefix(why, setup.Cloning+s.Dotfiles):
		// Remembered dotfiles would otherwise hand the agent to any repository that the user tries out.
		return fmt.Errorf("%s\nThe repository's code could use your ssh agent too, so that has not been forwarded. "+
			"If you trust the repository, run \"warren create %s --dotfiles %s\"", why, f.name, s.Dotfiles)
	}
	service := find(w.Services, func(s restapi.WorkloadService) bool { return s.Protocol == crds.ProtocolSSH })
	// A shared connection would keep the agent forwarded after the clone.
	ssh, err := f.prepareSSH(w, cmp.Or(service.Name, sshService), "", []string{forward, "ControlPath=none", "ClearAllForwardings=yes", "RemoteCommand=none"})
	if err != nil {
		return fmt.Errorf("%s\n%w", why, err)
	}
	// A failure may only mean that the container which has read the repository has made way for the next.
	said, err := ssh.command(f.ctx, []string{"-T"}, setup.Program, "clone").CombinedOutput()
	f.clones, f.cloned, f.clonedAt, f.cloneOutput = f.clones+1, time.Now(), why, strings.TrimSpace(string(said))
	if err != nil {
		f.cloneOutput = cmp.Or(f.cloneOutput, err.Error())
	}
	return nil
}
