package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/internal/api"
)

// serviceName reads "service/NAME". As two words, these would name two RDEAgents.
func serviceName(args []string) (string, bool) {
	if len(args) != 1 {
		return "", false
	}
	kind, name, ok := strings.Cut(args[0], "/")
	return name, ok && slices.Contains([]string{"service", "services", "svc"}, strings.ToLower(kind))
}

func (o *options) describeKubernetesService(cmd *cobra.Command, name string) error {
	if err := checkName("name", name); err != nil {
		return err
	}
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	state, err := client.GetService(cmd.Context(), o.namespace, name)
	if err != nil {
		return err
	}

	t := newTable(cmd.OutOrStdout(), "")
	t.fields("Name", name)
	t.fields("Namespace", o.namespace)
	t.fields("Workload", state.Workload)
	t.fields("Scale-down time", state.IdleTime)
	t.fields("State", state.Phase)
	switch {
	case !state.LastActivity.IsZero():
		t.fields("Last activity", fmt.Sprintf("%s (%s ago)", state.LastActivity.Format(time.RFC3339), age(metav1.NewTime(state.LastActivity))))
		t.fields("Seen by", state.SeenBy)
	case state.Phase != api.NotWatched:
		t.fields("Last activity", "none reported")
	case state.Workload == "" && state.BlockedReason == "":
		t.fields("Note", "Annotate it with scale-to-zero/reference and scale-to-zero/scale-down-time to have it sleep.")
	}
	if state.BlockedReason != "" {
		t.fields("Sleep blocked", state.BlockedReason+": "+state.BlockedMessage)
	}
	return t.Flush()
}
