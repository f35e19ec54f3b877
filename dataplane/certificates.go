package dataplane

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// challengeProtocol is what a CA asks for in a TLS-ALPN-01 challenge (RFC 8737).
const challengeProtocol = "acme-tls/1"

// tlsConfig returns a server configuration that follows a listener's
// certificates as they change.
func (t *table) tlsConfig(spec *proxyconfig.Listener) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if own := t.hostCertificate(spec, proxyconfig.HostSecrets, hello); own != nil {
				return own, nil
			}
			first, extra := t.secret(spec.Certificate).Certificate, t.secret(spec.ExtraCertificate).Certificate
			switch {
			case first == nil:
				return nil, errors.New("the certificate has not arrived yet")
			case covers(extra, hello.ServerName) && !covers(first, hello.ServerName):
				return extra, nil
			}
			return first, nil
		},
	}
}

// challengeConfig returns nil unless a handshake is a challenge that has an answer.
// The handshake is all of it: net/http closes a connection whose protocol it does
// not know, so no access is checked and no workload hears of it.
func (t *table) challengeConfig(spec *proxyconfig.Listener, hello *tls.ClientHelloInfo) *tls.Config {
	if !slices.Equal(hello.SupportedProtos, []string{challengeProtocol}) {
		return nil
	}
	answer := t.hostCertificate(spec, proxyconfig.ChallengeSecrets, hello)
	if answer == nil {
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{challengeProtocol},
		Certificates: []tls.Certificate{*answer}, SessionTicketsDisabled: true,
	}
}

// hostCertificate returns what a folder of secrets has for a handshake's host, or nil.
func (t *table) hostCertificate(spec *proxyconfig.Listener, folder string, hello *tls.ClientHelloInfo) *tls.Certificate {
	if !spec.HostCertificates {
		return nil
	}
	return t.secret(folder + strings.ToLower(hello.ServerName)).Certificate
}

func covers(certificate *tls.Certificate, name string) bool {
	return certificate != nil && certificate.Leaf.VerifyHostname(name) == nil
}
