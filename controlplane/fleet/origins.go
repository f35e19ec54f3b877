package fleet

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/crds"
)

// WorkloadUID returns the UID of the workload with an identity if a URL leads to one of its private HTTP
// services, and otherwise "". A sign-in may send a token to no other URL: a public service would see
// the token, and on any other port the same host is someone's TCP service.
func (f *Fleet) WorkloadUID(identity string, u *url.URL) string {
	s, w := f.settings, f.identities.oldest(identity)
	own := map[string]uint16{"http": s.HTTPPort, "https": s.HTTPSPort}[u.Scheme]
	public := u.Scheme == s.PublicURL.Scheme && portOf(u) == portOf(s.PublicURL)
	if w == nil || !public && (own == 0 || portOf(u) != strconv.Itoa(int(own))) {
		return ""
	}
	host := strings.TrimSuffix(u.Hostname(), ".")
	if !slices.ContainsFunc(slices.Concat(w.services, w.foundServices()), func(service crds.Service) bool {
		return service.Protocol == crds.ProtocolHTTP && service.Access != crds.AccessPublic &&
			(host == w.agent.Host(service.Name, s.Domain) || host == w.agent.FlatHost(service.Name, s.Domain))
	}) {
		return ""
	}
	return string(w.uid)
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
