package output

import (
	"cmp"
	"net"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

// Addresses returns where users reach a service, the simplest first. A TCP or UDP port is
// on tcpHost unless the server names another host.
func Addresses(service crds.ServiceStatus, tcpHost string) []string {
	var all []string
	if service.Port != 0 {
		address := cmp.Or(service.Address, net.JoinHostPort(tcpHost, strconv.Itoa(int(service.Port))))
		if service.UDP {
			address += "/udp"
		}
		all = append(all, address)
	}
	for _, url := range []string{service.URL, service.HTTPSURL} {
		if url != "" && (len(all) == 0 || all[0] != url) {
			all = append(all, url)
		}
	}
	return all
}

// Services prints a row with the addresses of each of an RDEAgent's services.
func (p Printer) Services(agent *crds.RDEAgent, tcpHost string) error {
	t := p.Table("  ")
	for _, service := range agent.Status.Services {
		all := Addresses(service, tcpHost)
		if len(all) == 0 {
			all = []string{cmp.Or(PrivatePortNote(agent, service), "no address")}
		}
		t.Row(append([]string{service.Name}, all...)...)
	}
	return t.Flush()
}

// PrivatePortNote says how to reach an SSH service, or a TCP or UDP service that is not public
// and why that has no address. For any other service it returns "".
func PrivatePortNote(agent *crds.RDEAgent, status crds.ServiceStatus) string {
	name := cmp.Or(agent.Spec.Alias, agent.Name)
	command := "warren forward " + name + "/" + status.Name
	if status.Name == "ssh" {
		command = "warren ssh " + name
	}
	command += NamespaceFlag(agent)
	for _, service := range agent.Spec.EffectiveServices() {
		switch {
		case service.Name == status.Name && service.Protocol == crds.ProtocolSSH && service.Name != "ssh":
			return "warren ssh " + name + "/" + service.Name + NamespaceFlag(agent)
		case service.Name == status.Name && service.Protocol == crds.ProtocolSSH:
			return command
		case service.Name != status.Name, status.Port != 0, !service.Protocol.RoutedByPort(), service.Access == crds.AccessPublic:
		case service.Access != "":
			return command + " (no public port, as its access is " + string(service.Access) + ")"
		// If all ports are assigned, only the default can have left this service without one.
		case meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionPortsAssigned):
			return command + " (no public port, by this server's default)"
		}
	}
	return ""
}

// NamespaceFlag returns the -n that a suggested command needs to find an RDEAgent, if any.
func NamespaceFlag(agent *crds.RDEAgent) string {
	if agent.Namespace == crds.DefaultNamespace {
		return ""
	}
	return " -n " + agent.Namespace
}

// Warnings prints what the server accepted but will not work as the RDEAgent's author expects.
func (p Printer) Warnings(agent *crds.RDEAgent) {
	bad := map[string]metav1.ConditionStatus{
		crds.ConditionConflict:      metav1.ConditionTrue,
		crds.ConditionPortsAssigned: metav1.ConditionFalse,
		crds.ConditionIdleSleep:     metav1.ConditionFalse,
		crds.ConditionSleepBlocked:  metav1.ConditionTrue,
		crds.ConditionUpToDate:      metav1.ConditionFalse,
		crds.ConditionIsolated:      metav1.ConditionFalse,
	}
	for _, condition := range agent.Status.Conditions {
		if status, ok := bad[condition.Type]; ok && condition.Status == status {
			p.Linef("warning: rdeagent/%s: %s", agent.Name, condition.Message)
		}
	}
}
