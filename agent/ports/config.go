package ports

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/internal/tunnel"
)

// Config says which ports a Table may connect to.
type Config struct {
	Logger *slog.Logger
	// AllowPorts is the value of --allow-ports, and Services that of SERVICES_CONFIG.
	AllowPorts, Services string
	// StartsWithAgent is set if the workload starts together with the agent, as its
	// command or in its pod, so that services are expected to be down at first.
	StartsWithAgent bool
	// SharedMachine is set if other users' programs may listen on this loopback.
	SharedMachine bool
	// An agent that serves SSH has one of these. ServeSSH serves and closes a connection in this
	// process, and DialSSH waits for the server in the workload's container and connects to it.
	ServeSSH func(net.Conn)
	DialSSH  func(context.Context) (net.Conn, error)
}

// An allowList is a list of inclusive ranges of ports. A nil list allows every port.
type allowList [][2]uint16

func parseAllowList(text string) (allowList, error) {
	switch text {
	case "":
		return nil, nil
	case "none":
		return allowList{}, nil
	}
	var list allowList
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		low, errLow := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		high, errHigh := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if errLow != nil || errHigh != nil || low == 0 || low > high {
			return nil, fmt.Errorf("--allow-ports: %q is not a port from 1 to 65535 or a range such as 3000-3999", item)
		}
		list = append(list, [2]uint16{uint16(low), uint16(high)})
	}
	return list, nil
}

func (l allowList) allows(port uint16) bool {
	return l == nil || slices.ContainsFunc(l, func(r [2]uint16) bool { return r[0] <= port && port <= r[1] })
}

func parseServices(text string) ([]tunnel.Service, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var config struct {
		Services []tunnel.Service `json:"services"`
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return nil, fmt.Errorf(`SERVICES_CONFIG is not of the form {"services":[{"name":"ssh","port":22,"protocol":"TCP"}]}: %w`, err)
	}
	// Only a gateway's word opens a shell.
	config.Services = slices.DeleteFunc(config.Services, func(s tunnel.Service) bool { return strings.EqualFold(s.Protocol, tunnel.ProtocolSSH) })
	for i, service := range config.Services {
		if service.Name == "" || service.Port == 0 {
			return nil, fmt.Errorf("SERVICES_CONFIG: services[%d] needs a name and a port", i)
		}
	}
	return config.Services, nil
}
