package listen

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// challengeProtocol is what a CA asks for in a TLS-ALPN-01 challenge (RFC 8737).
const challengeProtocol = "acme-tls/1"

// Secrets holds the certificates and keys of the ports. The zero value is ready.
type Secrets struct {
	mu     sync.RWMutex
	byName map[string]proxyconfig.Secret
}

// Apply stores secrets, and removes those that are nil.
func (s *Secrets) Apply(changes map[string]*proxyconfig.Secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]proxyconfig.Secret{}
	}
	for name, secret := range changes {
		if secret == nil {
			delete(s.byName, name)
		} else {
			s.byName[name] = *secret
		}
	}
}

// get returns an empty secret for an unknown name.
func (s *Secrets) get(name string) proxyconfig.Secret {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// HTTPSCertificate returns the certificate of Warren's HTTPS port for a host, or nil.
func (s *Secrets) HTTPSCertificate(host string) *tls.Certificate {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return cmp.Or(s.byName[proxyconfig.HostSecrets+host].Certificate, s.byName[proxyconfig.HTTPSSecret].Certificate)
}

// tlsConfig returns a server configuration that follows a listener's certificates as they change.
func (s *Secrets) tlsConfig(spec *proxyconfig.Listener) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if specific := s.hostCertificate(spec, proxyconfig.HostSecrets, hello); specific != nil {
				return specific, nil
			}
			first, extra := s.get(spec.Certificate).Certificate, s.get(spec.ExtraCertificate).Certificate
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

// challengeConfig returns nil unless a handshake is an ACME challenge that has an answer.
// Nothing follows that handshake: net/http closes a connection whose protocol it does not
// know, so no access is checked and no workload is woken.
func (s *Secrets) challengeConfig(spec *proxyconfig.Listener, hello *tls.ClientHelloInfo) *tls.Config {
	if !slices.Equal(hello.SupportedProtos, []string{challengeProtocol}) {
		return nil
	}
	answer := s.hostCertificate(spec, proxyconfig.ChallengeSecrets, hello)
	if answer == nil {
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{challengeProtocol},
		Certificates: []tls.Certificate{*answer}, SessionTicketsDisabled: true,
	}
}

// hostCertificate returns the secret whose name is prefix and the handshake's host, or nil.
func (s *Secrets) hostCertificate(spec *proxyconfig.Listener, prefix string, hello *tls.ClientHelloInfo) *tls.Certificate {
	if !spec.HostCertificates {
		return nil
	}
	return s.get(prefix + strings.ToLower(hello.ServerName)).Certificate
}

func covers(certificate *tls.Certificate, name string) bool {
	return certificate != nil && certificate.Leaf.VerifyHostname(name) == nil
}
