// Package deploy holds what installs Warren: a Helm chart, the plain manifests that are rendered
// from it, systemd's units, dashboards and alert rules. The package itself has only their tests.
// dist/ builds the archives and the image, and generate/ writes the generated files.
package deploy

//go:generate go run ./generate
