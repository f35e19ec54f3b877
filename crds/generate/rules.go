package main

import (
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
)

// constrain makes the schema accept and refuse what RDEAgent.Validate does, with
// the same messages. ../parity_test.go checks that the two agree.
//
// Rules are CEL where they can be, since only CEL has messages. They keep to
// what Kubernetes 1.30 offers, and every string that one reads has a maxLength,
// without which its estimated cost is over the API server's budget. As in Go, an
// optional field may be given as its zero value.
func constrain(root *schema) {
	// The rule is not on the root, because every write of the status would have to pass it there.
	at(root, "metadata", func(s *schema) { s.Properties = map[string]schema{"name": {Type: "string"}} })
	at(root, "metadata.name", name)
	at(root, "spec", constrainSpec, constrainPod, constrainSetup)
	at(root, "spec.services.*", constrainService)
	at(root, "spec.storage.*", constrainVolume)

	// A condition that explains a bad spec may quote it, at any length.
	at(root, "status.conditions.*.message", func(s *schema) { s.MaxLength = nil })
}

func constrainSpec(spec *schema) {
	const (
		hasServices = `(has(self.services) && size(self.services) > 0)`
		hasTarget   = `(has(self.localTarget) && size(self.localTarget) > 0)`
	)
	at(spec, "",
		ruleOn("services", hasServices+` || `+hasTarget, "list at least one, such as {name: ssh, port: 22, protocol: TCP}"),
		ruleOn("localTarget", `!`+hasServices+` || !`+hasTarget, "cannot be combined with services; list it there as a TCP service named default"))
	at(spec, "owner", user, rule(`self == oldSelf`, "cannot be changed; delete the RDEAgent and create it again"))
	at(spec, "", ruleOn("alias", `(has(self.alias) ? self.alias : '') == (has(oldSelf.alias) ? oldSelf.alias : '')`,
		"cannot be changed; delete the RDEAgent and create it again"))
	at(spec, "alias", maxLength(63), rule(`self == '' || `+matches(`^`+label+`$`), labelMessage))
	at(spec, "services", maxItems(64), rule(`self.all(a, !has(a.externalPort) || a.externalPort == 0 ||
		self.exists_one(b, has(b.externalPort) && b.externalPort == a.externalPort && b.protocol.upperAscii() == a.protocol.upperAscii()))`,
		"two services have the same externalPort and protocol"))
	at(spec, "localTarget", maxLength(maxLabel), rule(`self == '' || `+matches(`^(?i:localhost|127\.0\.0\.1|\[::1\])?:\d{1,5}$`)+` &&
		int(self.find(r'\d+$')) >= 1 && int(self.find(r'\d+$')) <= 65535`,
		"must be localhost:PORT, as the agent dials only its own loopback"))
	// Older API servers' isURL lets a bracket pass in the middle of a host.
	at(spec, "serverUrl", maxBytes(2048), rule(`self == '' || isURL(self) && !`+matches(`^\w+://[^/?]*[^/?@]\[`)+` &&
		url(self).getScheme() in ['ws', 'wss', 'http', 'https'] && size(url(self).getHostname()) > 0`,
		"must be a URL such as wss://warren.example.com/ws"))
	at(spec, "ttl", duration)
	at(spec, "stopAfter", duration)
	at(spec, "sleepMode", maxLength(maxLabel), rule(`self in ['', 'stop', 'freeze']`, `supported values: "stop", "freeze"`))
	at(spec, "quietBelow", threshold)
	at(spec, "busyAbove", threshold)
}

func constrainService(service *schema) {
	const byPort, isHTTP = `self.protocol.upperAscii() in ['TCP', 'UDP']`, `self.protocol.upperAscii() == 'HTTP'`
	const isSSH = `has(self.protocol) && self.protocol.upperAscii() == 'SSH'`
	at(service, "",
		ruleOn("port", isSSH+` || has(self.port) && self.port >= 1 && self.port <= 65535`, portMessage),
		ruleOn("port", `!has(self.port) || self.port == 0 || !(`+isSSH+`)`, "is not for SSH, which Warren serves itself; an sshd of your own is a TCP service"),
		ruleOn("access", `!has(self.access) || self.access != 'public' || !(`+isSSH+`)`, "cannot be public for SSH, whose only credential is a login to Warren"),
		ruleOn("externalPort", `!has(self.externalPort) || self.externalPort == 0 || `+byPort, "is only for TCP and UDP services; HTTP is routed by host name, and SSH by warren ssh"),
		ruleOn("appProtocol", `!has(self.appProtocol) || self.appProtocol == '' || `+isHTTP, "is only for HTTP services"),
		ruleOn("rewriteHost", `!has(self.rewriteHost) || !self.rewriteHost || `+isHTTP, "is only for HTTP services"))
	at(service, "name", name,
		rule(`!self.contains('--')`, `must not contain "--", which ends the service's part of a host name`),
		rule(`self != 'xn'`, `is reserved, as browsers read a host name that starts with "xn--" as Punycode`))
	at(service, "externalPort", rule(`self >= 0 && self <= 65535`, portMessage))
	at(service, "protocol", maxLength(maxLabel), rule(`self.upperAscii() in ['TCP', 'UDP', 'HTTP', 'SSH']`, `supported values: "TCP", "UDP", "HTTP", "SSH"`))
	at(service, "access", maxLength(maxLabel), rule(`self in ['', 'owner', 'authenticated', 'public']`, `supported values: "owner", "authenticated", "public"`))
	at(service, "appProtocol", maxLength(maxLabel), rule(`self in ['', 'h2c']`, `supported values: "h2c"`))
	at(service, "sharedWith", maxItems(256))
	at(service, "sharedWith.*", user)
	at(service, "allowFrom", maxItems(256))
	at(service, "allowFrom.*", prefix)
}

func constrainPod(spec *schema) {
	at(spec, "authSecret", reference)
	at(spec, "workloadContainer", replace(schemaOf(reflect.TypeFor[corev1.Container](), true)), required("image"))
	at(spec, "workloadContainer.name", maxLength(maxLabel), rule(`self == '' || `+matches(`^`+label+`$`), labelMessage),
		func(s *schema) { s.Description = "Name is the container's name, a DNS label. It is optional." })
	at(spec, "workloadContainer.image", rule(`size(self) > 0`, "must not be empty"))
	at(spec, "workloadContainer.ports.*", required("containerPort"))
	at(spec, "workloadContainer.ports.*.containerPort", minimum(1), maximum(65535))
	// With descriptions it would be too large for a client-side kubectl apply.
	at(spec, "podTemplate", replace(schemaOf(reflect.TypeFor[corev1.PodTemplateSpec](), false)))

	at(spec, "storage", maxItems(16), rule(`self.all(a, !has(a.mountPath) || a.mountPath == '' || self.exists_one(b, has(b.mountPath) && b.mountPath != '' &&
		(a.mountPath == b.mountPath || a.mountPath == b.mountPath + '/' || a.mountPath + '/' == b.mountPath)))`,
		"two volumes have the same mountPath"))
	at(spec, "", ruleOn("storage", `!has(self.storage) || has(self.podTemplate) || self.storage.all(a, has(a.mountPath) && a.mountPath != '')`,
		"each volume needs a mountPath"))

	// An error about one item would quote it, and it may be a private key.
	at(spec, "sshPublicKeys", maxItems(64),
		rule(`self.all(key, size(bytes(key)) <= 8192)`, "a key may not be more than 8192 bytes"),
		rule(`self.all(key, !key.contains('PRIVATE KEY'))`, "one is a private key; give the contents of its .pub file"),
		rule(`self.all(key, key.contains('PRIVATE KEY') || key.trim().matches(r'^[^\r\n\0]+[ \t][^\r\n\0]+$'))`,
			`each must be one line of an authorized_keys file, such as "ssh-ed25519 AAAA..."`))
	at(spec, "sshPublicKeys.*", maxLength(8192))
	at(spec, "sshUser", maxLength(64), rule(`self == '' || `+matches(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`),
		`must be a login name: at most 64 letters, digits and "_.@-", not starting with one of ".@-"`))
}

func constrainSetup(spec *schema) {
	at(spec, "autoPorts", minimum(0), maximum(32))
	at(spec, "",
		ruleOn("setup", `!has(self.setup) || has(self.workloadContainer)`, "needs a workloadContainer"),
		ruleOn("build", `!has(self.build) || has(self.workloadContainer)`, "needs a workloadContainer"))
	for _, path := range []string{"setup.directory", "setup.home", "build.context", "build.dockerfile"} {
		at(spec, path, absolutePath)
	}
}

func absolutePath(s *schema) {
	at(s, "", maxBytes(4096),
		rule(`self == '' || self.startsWith('/') && !`+matches(`//|/\.\.?(/|$)`), `must be an absolute path, without ".", ".." or "//"`))
}

func constrainVolume(volume *schema) {
	at(volume, "name", name)
	at(volume, "size", size)
	at(volume, "mountPath", absolutePath)
	at(volume, "storageClass", reference)
	at(volume, "reclaimPolicy", maxLength(maxLabel), rule(`self in ['', 'Retain', 'Delete']`, `supported values: "Retain", "Delete"`))
}

const (
	maxLabel     = 63
	label        = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	labelMessage = "must be lower-case letters, digits and hyphens, with no hyphen at either end"
	portMessage  = "must be between 1 and 65535"
)

// maxBytes is for text that need not be ASCII: maxLength counts characters.
func maxBytes(n int64) edit {
	return all(maxLength(n), rule(fmt.Sprintf(`size(bytes(self)) <= %d`, n), fmt.Sprintf("may not be more than %d bytes", n)))
}

func name(s *schema) {
	at(s, "", maxLength(maxLabel), rule(matches(`^`+label+`$`), labelMessage))
}

func reference(s *schema) {
	at(s, "", maxLength(253), rule(`self == '' || `+matches(`^`+label+`(\.`+label+`)*$`),
		"must be the name of a Kubernetes object: at most 253 lower-case letters, digits, hyphens and dots"))
}

func user(s *schema) {
	at(s, "", maxBytes(254),
		rule(`size(self) > 0`, "must not be empty"),
		rule(`!`+matches(`[^\pL\pM\pN\pP\pS ]`), "must have only printable characters"),
		rule(`!self.startsWith('\x20') && !self.endsWith('\x20')`, "must not start or end with a space"))
}

// prefix does not use isIP and isCIDR, which rules may use only from Kubernetes
// 1.31, and which refuse mapped addresses. The formats count an IPv6 address's
// groups, but let leading zeros pass.
func prefix(s *schema) {
	const (
		message = "must be an IP address or a CIDR such as 192.0.2.0/24"
		octet   = `(25[0-5]|(2[0-4]|1\d|[1-9])?\d)`
		ipv4    = `^(` + octet + `\.){3}` + octet + `(/([12]?\d|3[0-2]))?$`
		zeros   = `[/.]0\d|:0\d+\.|\w{5}`
	)
	at(s, "", maxLength(49),
		rule(`self.contains(':') ? !`+matches(zeros)+` : `+matches(ipv4), message))
	s.AnyOf = []schema{{Format: "cidr"}, {Format: "ipv6"}, {Pattern: `^[^:]*$`}}
}

// duration follows crds.ParseDuration.
func duration(s *schema) {
	const (
		longest = `2147483647`
		days    = `(self.contains('d') ? int(self.find(r'\d+')) : 0)`
		rest    = `duration('0s' + self.find('[^d]*$')).getSeconds()`
	)
	at(s, "", maxLength(80),
		rule(`type(self) == int ? self >= 0 : size(self) > 0 && `+matches(`^(\d{1,10}|(\d{1,5}d)?(\d{1,10}(\.\d{1,9})?[hms]){0,3})$`),
			"must be a number of seconds, or a duration such as 30m, 1h30m or 1d"),
		rule(`type(self) == int || `+matches(`^\d+$`)+` ? int(self) <= `+longest+` :
			!`+matches(`^(\d+d)?([\d.]+[hms])*$`)+` || 86400 * `+days+` + `+rest+` <= `+longest,
			"must be shorter than 68 years"))
}

func threshold(s *schema) {
	at(s, "", replace(quantity()), pattern(`^\+?`+magnitude+`$`), minimum(0))
}

// size is whole bytes or text, so that CEL can see it and name the commonest
// mistake, 20GB. The estimated cost of isQuantity is over the budget.
func size(s *schema) {
	at(s, "", pattern(`^\+?`+magnitude+`$`), minimum(1),
		rule(`!string(self).endsWith('B')`, "must be a size such as 20Gi"))
	s.AllOf = []schema{{Pattern: `^\+?[0.]*[1-9]`}}
}
