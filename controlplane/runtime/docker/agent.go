package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/internal/setup"
)

// The files in the agent's container.
const (
	agentProgram     = "/warren-agent"
	workspaceProgram = "/warren-workspace"
	// tokenFile is on no volume, so no other container can mount it.
	tokenFile = "token"
	keysFile  = "authorized_keys"
)

const (
	agentGraceSeconds = 2
	agentMemory       = 512 << 20
	agentProcesses    = 512
)

// agentState is what has been done to the agent's container in this term, so that it is done only once.
type agentState struct {
	id string
	// token and keys are the digests of those files, and rules is that of the egress rules.
	token, keys, rules string
	// programs is the image whose programs have been copied in.
	programs string
	// installed says that the share volume has this run's programs.
	installed bool
}

// agentDigest covers the settings of the agent's container that come from the spec or the data directory.
func (r *Runtime) agentDigest(p *pod) string {
	_, socket := network.AgentAccess(r.config.DataDir)
	return runtime.Digest([]any{p.spec.Hostname, p.spec.HostAliases, p.sharesProcesses(), p.memoryVolumes(), socket.Source})
}

// agentOptions returns the request for the agent's container. The agent is root, because sshd accepts
// authorized_keys from no other stranger, but it has none of root's powers.
func (t translation) agentOptions() client.ContainerCreateOptions {
	name := nameOf(t.agent)
	args, socket := network.AgentAccess(t.config.DataDir)
	config := &container.Config{
		Image: t.agentImage, User: "0:0", Hostname: t.spec.Hostname, StopTimeout: new(agentGraceSeconds),
		Entrypoint: []string{agentProgram}, Cmd: append(args, "--workload="+name.String(), "--token-file=/"+tokenFile, "--share-dir="+setup.ShareDir),
		Labels: t.labels(name, uidLabel, string(t.agent.UID), roleLabel, roleAgent, nameLabel, agentContainer, orderLabel, "-1",
			specLabel, t.agentDigest(t.pod), programsLabel, t.agentImage, dataDirLabel, t.dataDir()),
	}
	host := &container.HostConfig{
		NetworkMode: container.NetworkMode(t.prefix(name)), LogConfig: logConfig(), Mounts: []mount.Mount{socket},
		CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges", "label=disable"},
		Resources: container.Resources{
			CPUPeriod: cpuPeriod, CPUQuota: defaultMilliCPU * cpuPeriod / 1000, Memory: agentMemory, PidsLimit: new(int64(agentProcesses)),
		},
	}
	addMount(host, mount.Mount{Type: mount.TypeVolume, Source: t.scratchName(t.agent, shareVolume), Target: setup.ShareDir})
	addMount(host, mount.Mount{Type: mount.TypeVolume, Source: t.scratchName(t.agent, keysVolume), Target: keysDir})
	// An engine empties a volume in memory as soon as no running container has it, as after an init container.
	for _, v := range t.memoryVolumes() {
		addMount(host, mount.Mount{Type: mount.TypeVolume, Source: t.scratchName(t.agent, v.Name), Target: "/volumes/" + v.Name, ReadOnly: true})
	}
	for _, alias := range t.spec.HostAliases {
		for _, hostName := range alias.Hostnames {
			host.ExtraHosts = append(host.ExtraHosts, hostName+":"+alias.IP)
		}
	}
	if t.sharesProcesses() {
		// The workload's orphans need an init here. Linux shows a process's files and memory only to one
		// that has all of its capabilities, so one that is of no use keeps the token from the workload.
		host.Init, host.CapAdd = new(true), []string{"LEASE"}
	}
	return client.ContainerCreateOptions{Name: t.containerName(name, agentContainer), Config: config, HostConfig: host}
}

func (r *Runtime) sandbox(p *pod) network.Sandbox {
	name := nameOf(p.agent)
	return network.Sandbox{Network: r.prefix(name), Allow: p.allowEgress, Labels: r.labels(name, roleLabel, roleHelper)}
}

func (w *worker) ensureNetwork(ctx context.Context) error {
	return doing(w.engine.networks.Ensure(ctx, w.prefix, w.runtime.labels(w.name)), "making the network")
}

// startAgent makes the agent run. When it returns nil, the egress rules are in place and members may start.
func (w *worker) startAgent(ctx context.Context, p *pod) error {
	agent := w.containers.withRole(roleAgent)
	// A member that is older than the agent's present run is left in a namespace with no network.
	if w.containers.members().running().first(func(c *containerState) bool { return !agent.running || c.started.Before(agent.started) }) != nil {
		w.progress("The container is restarting, because its agent has ended")
		if err := w.stopMembers(ctx); err != nil {
			return err
		}
	}
	if !agent.running {
		if err := w.backOff(agent); err != nil {
			return err
		}
		w.progress("The container is starting")
		w.adopt(agent)
		err := together(
			func() error { return w.ensureNetwork(ctx) },
			func() error { return w.upgradeAgent(ctx, agent) },
			func() error { return w.writeToken(ctx, p, agent) })
		if err != nil {
			return err
		}
		w.agentState.installed = false
		if err := w.startEach(ctx, containers{agent}, w.startOnNetwork); err != nil {
			return err
		}
	}
	if agent.paused {
		if _, err := w.engine.ContainerUnpause(ctx, agent.id, client.ContainerUnpauseOptions{}); err != nil {
			return fmt.Errorf("unpausing the agent: %w", err)
		}
		agent.paused = false
	}
	return w.updateAgent(ctx, p, agent)
}

// adopt forgets what was done to an earlier container of the agent.
func (w *worker) adopt(agent *containerState) {
	if w.agentState.id != agent.id {
		w.agentState = agentState{id: agent.id, programs: agent.labels[programsLabel]}
	}
}

// startOnNetwork starts the agent's container even if its network has been pruned and made again.
func (w *worker) startOnNetwork(ctx context.Context, agent *containerState) error {
	err := w.startContainer(ctx, agent)
	if !cerrdefs.IsNotFound(err) {
		return err
	}
	_, _ = w.engine.NetworkDisconnect(ctx, w.prefix, client.NetworkDisconnectOptions{Container: agent.id, Force: true}) // Only the next call matters.
	if _, connectErr := w.engine.NetworkConnect(ctx, w.prefix, client.NetworkConnectOptions{Container: agent.id}); connectErr != nil {
		return err
	}
	return w.startContainer(ctx, agent)
}

// updateAgent keeps the files and the egress rules of a running agent's container up to date.
func (w *worker) updateAgent(ctx context.Context, p *pod, agent *containerState) error {
	w.adopt(agent)
	own := w.containers.withRole(roleWorkload)
	return together(
		func() error { return w.restrict(ctx, p, agent) },
		func() error { return w.writeToken(ctx, p, agent) },
		func() error {
			var keys strings.Builder
			for _, key := range p.agent.Spec.SSHPublicKeys {
				keys.WriteString(strings.TrimSpace(key) + "\n")
			}
			return w.writeFile(ctx, agent, keysDir, keysFile, keys.String(), &w.agentState.keys)
		},
		func() error {
			if w.agentState.installed || own != nil && own.running {
				return nil
			}
			// With no workload running, the next one may be another user than the last.
			err := w.engine.exec(ctx, agent.id, agentProgram, "install", "--new-container", setup.ShareDir)
			w.agentState.installed = err == nil
			return doing(err, "installing Warren's programs")
		})
}

func (w *worker) restrict(ctx context.Context, p *pod, agent *containerState) (err error) {
	rules := runtime.Digest([]any{agent.started, p.allowEgress, w.term.addressChanges.Load()})
	if w.agentState.rules == rules {
		return nil
	}
	sandbox := w.runtime.sandbox(p)
	if sandbox.Image, err = w.runtime.agentImage(ctx, w.engine); err == nil {
		err = w.engine.networks.Restrict(ctx, agent.id, sandbox)
	}
	if err == nil {
		w.agentState.rules = rules
	}
	return doing(err, "setting the egress rules")
}

func (w *worker) writeToken(ctx context.Context, p *pod, agent *containerState) error {
	token, err := w.term.IssueToken(ctx, p.agent)
	if err != nil {
		return fmt.Errorf("issuing the agent's token: %w", err)
	}
	return w.writeFile(ctx, agent, "/", tokenFile, token, &w.agentState.token)
}

// writeFile puts a file in a container, unless written has its digest already.
func (w *worker) writeFile(ctx context.Context, c *containerState, dir, name, content string, written *string) error {
	digest := runtime.Digest(content)
	if *written == digest {
		return nil
	}
	if err := w.engine.unpack(ctx, c.id, dir, &tar.Header{Name: name, Mode: 0o644}, content); err != nil {
		return fmt.Errorf("writing the agent's %s: %w", name, err)
	}
	*written = digest
	return nil
}

// upgradeAgent copies this version's programs into a stopped agent's container. Replacing that
// container would mean replacing those that have joined it.
func (w *worker) upgradeAgent(ctx context.Context, agent *containerState) error {
	e := w.engine
	current, err := w.runtime.agentImage(ctx, e)
	if err != nil || w.agentState.programs == current {
		return doing(err, "making the agent's image")
	}
	err = e.withHelper(ctx, &container.Config{Image: current, Labels: w.helperLabels()}, &container.HostConfig{}, func(helper string) error {
		for _, program := range []string{agentProgram, workspaceProgram} {
			from, err := e.CopyFromContainer(ctx, helper, client.CopyFromContainerOptions{SourcePath: program})
			if err != nil {
				return err
			}
			_, err = e.CopyToContainer(ctx, agent.id, client.CopyToContainerOptions{DestinationPath: "/", Content: from.Content})
			from.Content.Close()
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		w.agentState.programs = current
	}
	return doing(err, "upgrading the agent")
}

// unpack writes one file or directory into a container's directory.
func (e *engine) unpack(ctx context.Context, id, dir string, header *tar.Header, content string) error {
	header.Size, header.ModTime = int64(len(content)), time.Now()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	_, _ = io.WriteString(writer, content) // A buffer takes it, and Close reports a wrong size.
	if err := writer.Close(); err != nil {
		return err
	}
	_, err := e.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: dir, Content: &archive})
	return err
}

// exec runs one of Warren's own programs in a container, to its end.
func (e *engine) exec(ctx context.Context, id string, argv ...string) error {
	created, err := e.ExecCreate(ctx, id, client.ExecCreateOptions{Cmd: argv, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	attached, err := e.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	var output strings.Builder
	if _, err := stdcopy.StdCopy(&output, &output, attached.Reader); err != nil {
		return err
	}
	for {
		// The output can end a moment before the engine has the exit status.
		switch result, err := e.ExecInspect(ctx, created.ID, client.ExecInspectOptions{}); {
		case err != nil:
			return err
		case result.Running:
			time.Sleep(5 * time.Millisecond)
		case result.ExitCode != 0:
			return fmt.Errorf("exit status %d: %.500s", result.ExitCode, strings.TrimSpace(output.String()))
		default:
			return nil
		}
	}
}
