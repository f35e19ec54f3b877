package controlplane

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"strings"
)

// agentCommand returns a command line that starts an agent on any machine that reaches the public URL.
// The token goes in the environment, where other users' ps does not show it.
func (s *Server) agentCommand(token string) string {
	server := s.settings.PublicURL
	command := "WARREN_TOKEN=" + token + " warren-agent --server '" + strings.ReplaceAll(server.String(), "'", "%27") + "'"
	if anchor := s.privateTrustAnchor(); anchor != nil && server.Scheme == "https" {
		command += " --ca " + base64.StdEncoding.EncodeToString(anchor)
	}
	return command
}

// privateTrustAnchor returns in DER the certificate that a client must trust beside its system's, or nil.
func (s *Server) privateTrustAnchor() []byte {
	switch {
	case s.acme != nil:
		return nil
	case s.files == nil:
		return s.authority.CA().Raw
	}
	files, _ := s.files.Pair(nil) // It returns the last pair that was valid.
	pair, err := tls.X509KeyPair(files.Certificate, files.Key)
	if err != nil {
		return nil
	}
	intermediates := x509.NewCertPool()
	intermediates.AppendCertsFromPEM(files.Certificate)
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Intermediates: intermediates}); err == nil {
		return nil
	}
	return pair.Certificate[len(pair.Certificate)-1]
}
