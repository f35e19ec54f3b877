// Package deploy holds what installs Warren: a Helm chart, the plain manifests
// that are rendered from it, and systemd's units. Its only code is their tests;
// dist/ makes the archives and the image.
package deploy

//go:generate go run ./generate
