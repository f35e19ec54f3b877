package crds

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

const (
	maxLabel = 63
	// maxSlugPrefix is how much of an owner stays readable in a slug.
	maxSlugPrefix = 12
	// suffixLength is the length of hashSuffix's result.
	suffixLength = 14
)

var (
	endsInHash      = regexp.MustCompile(`0[a-z2-7]{13}$`)
	notAlphanumeric = regexp.MustCompile(`[^a-z0-9]`)
)

// WorkloadID returns the workload's identity, user-{owner}-{name}, as a DNS
// label. It leaves out the namespace, so two RDEAgents can conflict over it.
func (a *RDEAgent) WorkloadID() string {
	return shorten("user-" + OwnerSlug(a.Spec.Owner) + "-" + cmp.Or(a.Spec.Alias, a.Name))
}

// ServiceID returns a service's identity, user-{owner}-{name}-{service}, as a
// DNS label. It is for display and is not unique: service b-c of workload a
// has the same ID as service c of the owner's workload a-b.
func (a *RDEAgent) ServiceID(service string) string {
	return shorten(a.WorkloadID() + "-" + service)
}

// Host returns an HTTP service's host name, {service}.{workload}.{domain}.
func (a *RDEAgent) Host(service, domain string) string {
	return service + "." + a.WorkloadID() + "." + domain
}

// FlatHost returns an HTTP service's other host name,
// {service}--{workload}.{domain}, which a certificate for *.{domain} covers.
func (a *RDEAgent) FlatHost(service, domain string) string {
	return shorten(service+"--"+a.WorkloadID()) + "." + domain
}

// OwnerSlug returns the owner without hyphens, so that it is clear where the
// owner ends in an identity. An owner that looks like a slug is slugged too, or
// it could be registered to take over the identities of another.
func OwnerSlug(owner string) string {
	looksSlugged := len(owner) <= maxSlugPrefix+suffixLength && endsInHash.MatchString(owner)
	if !notAlphanumeric.MatchString(owner) && !looksSlugged {
		return owner
	}
	readable := notAlphanumeric.ReplaceAllString(strings.ToLower(owner), "")
	return readable[:min(len(readable), maxSlugPrefix)] + hashSuffix(owner)
}

// shorten fits a label into DNS. As with owners, a label that already looks
// shortened is hashed again, so that no choice of names produces another workload's label.
func shorten(label string) string {
	if len(label) < maxLabel || (len(label) == maxLabel && !endsInHash.MatchString(label)) {
		return label
	}
	// After a hyphen the hash would read as a name, and what precedes it as an owner.
	kept := label[:maxLabel-suffixLength]
	if before, cut := strings.CutSuffix(kept, "-"); cut {
		kept = before + "0"
	}
	return kept + hashSuffix(label)
}

// hashSuffix returns "0", which base32 lacks, and 65 bits of the text's hash.
func hashSuffix(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "0" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:suffixLength-1])
}
