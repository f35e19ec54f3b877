package pki

import (
	"crypto/x509"
	"fmt"
	"os"
)

// Roots returns the system's roots and those in the file that a flag names. Without
// a file it returns nil, which TLS takes for just the system's.
func Roots(flag, file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s %s holds no PEM certificate", flag, file)
	}
	return roots, nil
}
