package fleet

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/crds"
)

// maxSummarized is how many addresses fit into one column of kubectl's output.
const maxSummarized = 4

// urls returns an HTTP service's addresses. They follow the public URL, because behind a load balancer
// people do not use the ports on which the gateways listen.
func (s Settings) urls(agent *crds.RDEAgent, service string) (url, httpsURL string) {
	host := s.httpsHost(agent, service)
	if s.PublicURL.Scheme == "https" {
		url = origin("https", host, s.PublicURL.Port())
		return url, url
	}
	if s.HTTPSPort != 0 {
		httpsURL = origin("https", host, strconv.Itoa(int(s.HTTPSPort)))
	}
	return origin("http", agent.Host(service, s.Domain), s.PublicURL.Port()), httpsURL
}

// httpsHost returns the host in a service's HTTPS URL.
func (s Settings) httpsHost(agent *crds.RDEAgent, service string) string {
	flat := agent.FlatHost(service, s.Domain)
	// RFC 5890 reserves labels like "ui--user-alice-studio", and Let's Encrypt refuses them.
	if s.ACME && flat[2:4] == "--" {
		return agent.Host(service, s.Domain)
	}
	return flat
}

func origin(scheme, host, port string) string {
	if port == "" || (scheme == "http" && port == "80") || (scheme == "https" && port == "443") {
		return scheme + "://" + host
	}
	return scheme + "://" + host + ":" + port
}

// tcpAddress returns "" without a port, or if only the client knows the host.
func (s Settings) tcpAddress(port int32) string {
	if port == 0 || s.TCPHost == "" {
		return ""
	}
	return net.JoinHostPort(s.TCPHost, strconv.Itoa(int(port)))
}

// summarize puts the first services' addresses on one line.
func summarize(services []crds.ServiceStatus) string {
	var entries []string
	for _, s := range services {
		if address := cmp.Or(s.Address, s.URL); address != "" {
			if s.UDP {
				address += "/udp"
			}
			entries = append(entries, s.Name+"="+address)
		}
	}
	if more := len(entries) - maxSummarized; more > 0 {
		entries = append(entries[:maxSummarized], fmt.Sprintf("+%d more", more))
	}
	return strings.Join(entries, " ")
}
