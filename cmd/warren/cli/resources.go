package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

// getResources is "warren get" for the kinds.
func (o *options) getResources(cmd *cobra.Command, targets []target, output string, all bool) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	first, out := targets[0], cmd.OutOrStdout()
	var found []api.Resource
	for _, t := range targets {
		if t.name == "" {
			t.namespace = o.scope(all)
			found, err = client.ListResources(cmd.Context(), t.path())
		} else {
			var one api.Resource
			one, err = client.GetResource(cmd.Context(), t.path())
			found = append(found, one)
		}
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(found, func(a, b api.Resource) int { return strings.Compare(a.ID, b.ID) })

	switch {
	case output == "json" || output == "yaml":
		var manifests []manifest.Resource
		for _, r := range found {
			manifests = append(manifests, first.manifestOf(r))
		}
		return printManifest(out, manifests, len(targets) == 1 && first.name != "", output)
	case output == "name":
		for _, r := range found {
			say(out, "%s/%s", first.word, r.Name)
		}
		return nil
	case len(found) == 0:
		say(cmd.ErrOrStderr(), "No %ss found.", first.word)
		return nil
	}
	table := newTable(out, "")
	row := func(namespace, name string, cells []string) {
		if cells = append([]string{name}, cells...); all && first.apiType != "" {
			cells = append([]string{namespace}, cells...)
		}
		table.row(cells...)
	}
	row("NAMESPACE", "NAME", first.columns)
	for _, r := range found {
		row(namespaceOf(r), r.Name, first.cells(r))
	}
	return table.Flush()
}

// write makes a request, and shows its operation's progress until that has ended.
func write(cmd *cobra.Command, client *api.Client, method string, t target, body any, dryRun bool) (api.Change, error) {
	w, err := client.WriteResource(cmd.Context(), method, t.path(), body, dryRun)
	if err != nil {
		return "", err
	}
	began := time.Now()
	err = client.Await(cmd.Context(), w, func(step string) { say(cmd.ErrOrStderr(), "%5.1fs  %s", time.Since(began).Seconds(), step) })
	if _, failed := errors.AsType[*api.Error](err); failed {
		err = fmt.Errorf("%s failed: %w\nIt is kept as Failed: repeat the command to try again, or use \"warren delete %[1]s\"", t, err)
	}
	return w.Change, err
}

// applyResource returns a refusal's details as problems of the manifest.
func applyResource(cmd *cobra.Command, client *api.Client, t target, object manifest.Object, dryRun bool) (api.Change, error) {
	change, err := write(cmd, client, http.MethodPut, t, bodyOf(object), dryRun)
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || len(refusal.Details) == 0 {
		return change, err
	}
	var problems manifest.Problems
	for _, detail := range refusal.Details {
		field := detail.Target
		if rest, ok := strings.CutPrefix(field, "properties"); ok {
			field = "spec" + rest
		} else if field == "state" {
			field = "spec.state"
		}
		problems = append(problems, object.Problem(field, detail.Message))
	}
	return "", problems
}

// deleteResource reports whether there was one.
func deleteResource(cmd *cobra.Command, client *api.Client, t target, dryRun bool) (bool, error) {
	if t.word != teamKind.word {
		change, err := write(cmd, client, http.MethodDelete, t, nil, dryRun)
		return change != "", err
	}
	_, err := client.GetResource(cmd.Context(), t.path())
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusNotFound {
		return false, nil
	} else if err == nil {
		_, err = write(cmd, client, http.MethodPut, t, api.Team{State: api.Deleted}, dryRun)
	}
	return true, err
}
