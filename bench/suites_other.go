//go:build !linux

package main

import "github.com/warren-rde/warren/bench/harness"

var linuxSuites []harness.Suite
