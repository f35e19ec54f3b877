// Package deploy holds what installs Warren: a Helm chart, the plain manifests
// that are rendered from it, systemd's units, dashboards and alert rules. Its only
// code is their tests; dist/ makes the archives and the image.
package deploy

//go:generate go run ./grafana/generate
//go:generate go run ./generate
