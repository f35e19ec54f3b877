package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// wantsGateways is false for "rdeagent/gateways", which names an RDEAgent.
func wantsGateways(args []string) bool { return len(args) == 1 && args[0] == "gateways" }

func (o *options) describeGateways(cmd *cobra.Command) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	proxies, err := client.Proxies(cmd.Context())
	if err != nil {
		return err
	}

	out := cmd.OutOrStdout()
	t := newTable(out, "")
	t.row("NAME", "KIND", "VERSION", "XDS", "ADDRESS", "CONTROL PLANE", "AGE", "IN SYNC", "LAST NACK")
	for _, p := range proxies {
		inSync, rejected := "no", "none"
		if p.InSync {
			inSync = "yes"
		}
		if !p.Rejection.Time.IsZero() {
			rejected = age(metav1.NewTime(p.Rejection.Time)) + " ago"
		}
		t.row(p.Name, p.Kind, p.Version, p.Protocol, p.Address, p.ControlPlane, age(metav1.NewTime(p.Connected)), inSync, rejected)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	for _, p := range proxies {
		if r := p.Rejection; !r.Time.IsZero() {
			fmt.Fprintln(out)
			say(out, "%s at %s rejected a %s: %s", p.Name, p.Address, r.Type, strings.Join(strings.Fields(r.Reason), " "))
		}
	}
	return nil
}
