package runtime

import (
	"net/netip"
	"strings"

	"github.com/warren-rde/warren/crds"
)

// EgressAnnotation is on a podTemplate, and lists further CIDRs that the workload may reach.
const EgressAnnotation = "frp.byai.io/allow-egress"

// AllowedEgress reads EgressAnnotation. Its error is a Problem.
func AllowedEgress(annotations map[string]string) ([]netip.Prefix, error) {
	list := annotations[EgressAnnotation]
	opened, err := crds.Service{AllowFrom: strings.Fields(strings.ReplaceAll(list, ",", " "))}.AllowedPrefixes()
	if err != nil {
		return nil, Problemf(ReasonRejected, "The annotation %s is %.200q, but each of its entries %v", EgressAnnotation, list, err)
	}
	return opened, nil
}

// MetadataRanges stay closed when a wider range is opened. They are the link-local ranges, and the
// single addresses at which clouds hand out credentials.
func MetadataRanges() []netip.Prefix {
	return Prefixes("169.254.0.0/16", "fe80::/10", "169.254.169.254/32", "169.254.170.2/32", "169.254.170.23/32",
		"100.100.100.200/32", "192.0.0.192/32", "168.63.129.16/32", "fd00:ec2::254/128", "fd00:ec2::23/128", "fd20:ce::254/128")
}

// Prefixes parses CIDRs that are constants.
func Prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}
