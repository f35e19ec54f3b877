package main

import (
	"github.com/warren-rde/warren/bench/create"
	"github.com/warren-rde/warren/bench/ebpf"
	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/network"
	"github.com/warren-rde/warren/bench/nodes"
	"github.com/warren-rde/warren/bench/ports"
	"github.com/warren-rde/warren/bench/resume"
	"github.com/warren-rde/warren/bench/sleep"
	"github.com/warren-rde/warren/bench/ssh"
)

var linuxSuites = []harness.Suite{ssh.Suite, ebpf.Suite, network.Suite, nodes.Suite, create.Suite, sleep.FrozenCommandSuite, sleep.FrozenContainerSuite, ports.Suite, resume.Suite}
