//go:build linux

package outage

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// A Laptop is where the workloads' owner runs programs.
type Laptop struct {
	*netlab.Host
	CLI rig.CLI
	// SSHConfig is the file that ssh would have in the home directory.
	SSHConfig string

	site *Site
	// groups are the process groups of its programs.
	groups []int
}

// AddLaptop adds one that connects to the present Entry.
func (s *Site) AddLaptop() *Laptop {
	host, token := s.addHost(), must.Get(s.admin.Token("user", owner))(s.t)
	config := must.Get(s.Rig.WriteFile("config", clientconfig.Config{Server: s.url(), Token: token, CA: s.readFile(s.CAFile)}.Marshal()))(s.t)
	l := &Laptop{Host: host, CLI: s.Rig.CLI(host.Host, config), SSHConfig: filepath.Join(filepath.Dir(config), "ssh_config"), site: s}
	l.CLI.Env = append(l.CLI.Env, "HOME="+filepath.Dir(config), "WARREN_SSH_CONFIG="+l.SSHConfig)
	must.Do(s.t, os.WriteFile(l.SSHConfig, nil, 0o600))
	s.redirect("tcp", host, s.Entry)
	return l
}

// Command returns the command that runs a program on the laptop.
func (l *Laptop) Command(program string, args ...string) rig.Command {
	return rig.Command{Host: l.Host.Host, Program: program, Args: args, Env: l.CLI.Env}
}

// Start runs a program in the background. It and its children stop when the laptop sleeps.
func (l *Laptop) Start(c rig.Command) *rig.Process {
	p := must.Get(l.site.Rig.Start(c))(l.site.t)
	// Each program in the lab starts a session, and so a group.
	l.groups = append(l.groups, p.PID())
	return p
}

// signal reaches the programs that have not ended.
func (l *Laptop) signal(signal syscall.Signal) {
	l.groups = slices.DeleteFunc(l.groups, func(group int) bool { return syscall.Kill(-group, signal) != nil })
}

// Forward runs `warren forward` for a service, and returns its address on the laptop.
func (l *Laptop) Forward(w *Workload, service string, flags ...string) string {
	port := must.Get(l.site.Rig.Ports(1))(l.site.t)
	p := l.Start(l.Command("warren", append([]string{"forward", w.Name + "/" + service, fmt.Sprint(port)}, flags...)...))
	p.Name = "warren forward " + w.Name + "/" + service
	must.Do(l.site.t, p.WaitLog("Forwarding"))
	return net.JoinHostPort("127.0.0.1", fmt.Sprint(port))
}
