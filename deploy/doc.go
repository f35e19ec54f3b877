// Package deploy holds what installs Warren: a Helm chart, the plain manifests
// that are rendered from it, and a Dockerfile. Its only code is their tests.
package deploy

//go:generate go run ./generate
