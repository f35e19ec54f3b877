package workspaces

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/crds"
)

// The browser IDE is code-server, which brings its own Node.js and needs only glibc of the image.
const (
	ideImage = "docker.io/codercom/code-server:4.104.2"
	// ideSource is where that image has it, and ideDir where the workload does.
	ideSource = "/usr/lib/code-server"
	ideDir    = "/opt/code-server"
	ideName   = "ide"
	ideVolume = "code-server"
	idePort   = 13337
)

// addIDE gives a spec that has a setup the IDE's service and, unless it only inspects, the IDE itself.
func (t *template) addIDE(spec *crds.RDEAgentSpec) error {
	spec.Services = append(spec.EffectiveServices(), crds.Service{Name: ideName, Port: idePort, Protocol: crds.ProtocolHTTP, Access: crds.AccessOwner})
	spec.LocalTarget = ""
	if spec.Setup.Inspect {
		return nil
	}
	// It needs no password, because only the agent reaches its port.
	spec.Setup.Processes = append(spec.Setup.Processes, crds.Process{Name: ideName, Command: []string{
		ideDir + "/bin/code-server", fmt.Sprintf("--bind-addr=127.0.0.1:%d", idePort), "--auth=none", "--disable-telemetry", "--disable-update-check", ".",
	}})
	container := spec.WorkloadContainer
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: ideVolume, MountPath: ideDir, ReadOnly: true})
	return addToPod(spec, corev1.PodSpec{
		Volumes: []corev1.Volume{{Name: ideVolume, VolumeSource: corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}}},
		InitContainers: []corev1.Container{{
			Name: ideVolume, Image: cmp.Or(t.IDEImage, ideImage),
			Command:         []string{"cp", "-R", ideSource + "/.", ideDir},
			VolumeMounts:    []corev1.VolumeMount{{Name: ideVolume, MountPath: ideDir}},
			Resources:       *container.Resources.DeepCopy(),
			SecurityContext: container.SecurityContext.DeepCopy(),
		}},
	})
}
