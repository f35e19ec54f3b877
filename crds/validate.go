package crds

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	// maxSize bounds an RDEAgent's JSON, and with it every string and list that
	// has no limit of its own. It leaves room for the status in one etcd write.
	maxSize     = 512 << 10
	maxServices = 64
	// maxRules bounds sharedWith and allowFrom, which every gateway holds.
	maxRules = 256
	maxUser  = 254 // This is the length of the longest e-mail address.
	maxURL   = 2048
)

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)

// Validate returns everything that is wrong with an RDEAgent on which Default
// has been called. It ignores the status.
//
// The CRD repeats these rules for Kubernetes, in generate/rules.go.
func (a *RDEAgent) Validate() field.ErrorList {
	meta, spec := field.NewPath("metadata"), field.NewPath("spec")
	errs := slices.Concat(
		ValidateName(meta.Child("name"), a.Name),
		ValidateName(meta.Child("namespace"), a.Namespace),
		metavalidation.ValidateLabels(a.Labels, meta.Child("labels")),
		apivalidation.ValidateAnnotations(a.Annotations, meta.Child("annotations")),
		ValidateUser(spec.Child("owner"), a.Spec.Owner),
		a.Spec.validateServices(spec),
		a.Spec.validateServerURL(spec.Child("serverUrl")),
		a.Spec.validateIdleness(spec),
		a.Spec.validatePod(spec),
		a.Spec.validateSetup(spec),
	)
	if a.Spec.Alias != "" {
		errs = append(errs, ValidateName(spec.Child("alias"), a.Spec.Alias)...)
	}
	if encoded, _ := json.Marshal([]any{a.Labels, a.Annotations, a.Spec}); len(encoded) > maxSize {
		errs = append(errs, field.Forbidden(spec, fmt.Sprintf("with labels and annotations it may take at most %d KiB as JSON", maxSize>>10)))
	}
	return errs
}

// ValidateUpdate returns what is wrong with replacing old by a, beyond what
// Validate finds.
func (a *RDEAgent) ValidateUpdate(old *RDEAgent) field.ErrorList {
	if a.Spec.Owner != old.Spec.Owner {
		return invalid(field.NewPath("spec", "owner"), a.Spec.Owner,
			fmt.Sprintf("cannot be changed from %q; delete the RDEAgent and create it again", old.Spec.Owner))
	}
	if a.Spec.Alias != old.Spec.Alias {
		return invalid(field.NewPath("spec", "alias"), a.Spec.Alias, "cannot be changed; delete the RDEAgent and create it again")
	}
	return nil
}

// ValidateName checks the name of an RDEAgent, a namespace or a service.
func ValidateName(path *field.Path, name string) field.ErrorList {
	switch {
	case name == "":
		return field.ErrorList{field.Required(path, "")}
	case len(name) > maxLabel:
		return field.ErrorList{field.TooLong(path, name, maxLabel)}
	case !dnsLabel.MatchString(name):
		return invalid(path, name, "must be lower-case letters, digits and hyphens, with no hyphen at either end")
	}
	return nil
}

// ValidateUser checks the name of a user. Names are compared byte for byte, so
// it refuses characters that a reader would not see.
func ValidateUser(path *field.Path, user string) field.ErrorList {
	switch {
	case user == "":
		return field.ErrorList{field.Required(path, "")}
	case len(user) > maxUser:
		return field.ErrorList{field.TooLong(path, user, maxUser)}
	case !utf8.ValidString(user) || strings.ContainsFunc(user, func(r rune) bool { return !unicode.IsPrint(r) }):
		return invalid(path, user, "must have only printable characters")
	case strings.TrimSpace(user) != user:
		return invalid(path, user, "must not start or end with a space")
	}
	return nil
}

func (s *RDEAgentSpec) validateServices(spec *field.Path) field.ErrorList {
	path, target := spec.Child("services"), spec.Child("localTarget")
	switch {
	case s.LocalTarget != "" && len(s.Services) > 0:
		return field.ErrorList{field.Forbidden(target, "cannot be combined with services; list it there as a TCP service named default")}
	case s.LocalTarget != "":
		if _, ok := parseLocalTarget(s.LocalTarget); !ok {
			return invalid(target, s.LocalTarget, "must be localhost:PORT, as the agent dials only its own loopback")
		}
		return nil
	case len(s.Services) == 0:
		return field.ErrorList{field.Required(path, "list at least one, such as {name: ssh, port: 22, protocol: TCP}")}
	case len(s.Services) > maxServices:
		return field.ErrorList{field.TooMany(path, len(s.Services), maxServices)}
	}

	var errs field.ErrorList
	type externalPort struct {
		number   int32
		protocol Protocol
	}
	names, ports := map[string]bool{}, map[externalPort]bool{}
	for i, service := range s.Services {
		errs = append(errs, service.Validate(path.Index(i))...)
		if service.Name != "" && names[service.Name] {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), service.Name))
		}
		port := externalPort{service.ExternalPort, service.Protocol}
		if service.ExternalPort != 0 && ports[port] {
			errs = append(errs, field.Duplicate(path.Index(i).Child("externalPort"), service.ExternalPort))
		}
		names[service.Name], ports[port] = true, true
	}
	return errs
}

// Validate checks one service that has its defaults.
func (s Service) Validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		s.validateName(path.Child("name")),
		s.validateProtocol(path),
		validateEach(path.Child("sharedWith"), s.SharedWith, maxRules, ValidateUser),
		validateEach(path.Child("allowFrom"), s.AllowFrom, maxRules, validatePrefix),
	)
	if known := []Access{AccessOwner, AccessAuthenticated, AccessPublic}; s.Access != "" && !slices.Contains(known, s.Access) {
		errs = append(errs, field.NotSupported(path.Child("access"), string(s.Access), known))
	}
	return errs
}

func (s Service) validateName(path *field.Path) field.ErrorList {
	switch {
	case strings.Contains(s.Name, "--"):
		return invalid(path, s.Name, `must not contain "--", which ends the service's part of a host name`)
	case s.Name == "xn":
		return invalid(path, s.Name, `is reserved, as browsers read a host name that starts with "xn--" as Punycode`)
	}
	return ValidateName(path, s.Name)
}

// validateProtocol checks the protocol and the fields that depend on it.
func (s Service) validateProtocol(path *field.Path) (errs field.ErrorList) {
	if s.Protocol != ProtocolSSH {
		errs = validatePort(path.Child("port"), s.Port)
	}
	if s.ExternalPort != 0 && (s.Protocol == ProtocolHTTP || s.Protocol == ProtocolSSH) {
		errs = append(errs, field.Forbidden(path.Child("externalPort"), "is only for TCP and UDP services; HTTP is routed by host name, and SSH by warren ssh"))
	}
	switch s.Protocol {
	case ProtocolTCP, ProtocolUDP:
		if s.ExternalPort != 0 {
			errs = append(errs, validatePort(path.Child("externalPort"), s.ExternalPort)...)
		}
	case ProtocolSSH:
		if s.Port != 0 {
			errs = append(errs, field.Forbidden(path.Child("port"), "is not for SSH, which Warren serves itself; an sshd of your own is a TCP service"))
		}
		if s.Access == AccessPublic {
			errs = append(errs, field.Forbidden(path.Child("access"), "cannot be public for SSH, whose only credential is a login to Warren"))
		}
	case ProtocolHTTP:
		if s.AppProtocol != "" && s.AppProtocol != AppProtocolH2C {
			errs = append(errs, field.NotSupported(path.Child("appProtocol"), s.AppProtocol, []string{AppProtocolH2C}))
		}
	case "":
		// Guessing TCP would put a web app on a public port.
		errs = append(errs, field.Required(path.Child("protocol"), "say TCP, UDP, HTTP or SSH"))
	default:
		errs = append(errs, field.NotSupported(path.Child("protocol"), string(s.Protocol), []Protocol{ProtocolTCP, ProtocolUDP, ProtocolHTTP, ProtocolSSH}))
	}
	if s.Protocol.RoutedByPort() || s.Protocol == ProtocolSSH {
		if s.AppProtocol != "" {
			errs = append(errs, field.Forbidden(path.Child("appProtocol"), "is only for HTTP services"))
		}
		if s.RewriteHost {
			errs = append(errs, field.Forbidden(path.Child("rewriteHost"), "is only for HTTP services"))
		}
	}
	return errs
}

func (s *RDEAgentSpec) validateServerURL(path *field.Path) field.ErrorList {
	if s.ServerURL == "" {
		return nil
	}
	if len(s.ServerURL) > maxURL {
		return field.ErrorList{field.TooLong(path, s.ServerURL, maxURL)}
	}
	u, err := url.Parse(s.ServerURL)
	if err == nil {
		_, err = url.ParseRequestURI(s.ServerURL) // Kubernetes checks with both parsers.
	}
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"ws", "wss", "http", "https"}, u.Scheme) {
		return invalid(path, s.ServerURL, "must be a URL such as wss://warren.example.com/ws")
	}
	return nil
}

func (s *RDEAgentSpec) validateIdleness(spec *field.Path) (errs field.ErrorList) {
	if _, err := s.IdleTimeout(); err != nil {
		errs = invalid(spec.Child("ttl"), s.TTL.String(), err.Error())
	}
	if _, err := s.FrozenTimeout(); err != nil {
		errs = append(errs, invalid(spec.Child("stopAfter"), s.StopAfter.String(), err.Error())...)
	}
	if known := []SleepMode{SleepStop, SleepFreeze}; s.SleepMode != "" && !slices.Contains(known, s.SleepMode) {
		errs = append(errs, field.NotSupported(spec.Child("sleepMode"), string(s.SleepMode), known))
	}
	return slices.Concat(errs,
		validateThreshold(spec.Child("quietBelow"), s.QuietBelow),
		validateThreshold(spec.Child("busyAbove"), s.BusyAbove))
}

func validateThreshold(path *field.Path, q *resource.Quantity) field.ErrorList {
	if q != nil && q.Sign() < 0 {
		return invalid(path, q.String(), "must not be negative")
	}
	return nil
}

func validatePort(path *field.Path, port int32) field.ErrorList {
	if port < 1 || port > 65535 {
		return invalid(path, port, "must be between 1 and 65535")
	}
	return nil
}

func validatePrefix(path *field.Path, text string) field.ErrorList {
	if _, err := parsePrefix(text); err != nil {
		return invalid(path, text, err.Error())
	}
	return nil
}

func validateEach[T any](path *field.Path, items []T, limit int, validate func(*field.Path, T) field.ErrorList) (errs field.ErrorList) {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	for i, item := range items {
		errs = append(errs, validate(path.Index(i), item)...)
	}
	return errs
}

func invalid(path *field.Path, value any, reason string) field.ErrorList {
	return field.ErrorList{field.Invalid(path, value, reason)}
}
