package agent

import "os"

// inOwnContainer reports whether the agent belongs to a container, all of whose programs are the
// workload's. The container's first process or its engine has then started it. One that someone
// has started from a shell may be in a container that several people use as a machine.
func inOwnContainer() bool {
	if os.Getppid() > 1 {
		return false
	}
	_, errDocker := os.Stat("/.dockerenv")
	_, errPodman := os.Stat("/run/.containerenv")
	return errDocker == nil || errPodman == nil || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}
