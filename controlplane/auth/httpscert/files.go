// Package httpscert provides the certificate with which gateways serve HTTPS:
// from the user's files, or else from the installation's CA.
package httpscert

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

const pollInterval = time.Second

// A Pair is a certificate chain and its key, in PEM. It is never changed, so a
// new pointer means a new certificate.
type Pair struct{ Certificate, Key []byte }

// Files reloads a certificate and its key when their files change.
type Files struct {
	certFile, keyFile string
	logger            *slog.Logger
	current           atomic.Pointer[Pair]
	// lastError keeps poll from logging the same error every second.
	lastError string
}

// OpenFiles reads the files, and fails if they hold no usable pair.
func OpenFiles(certFile, keyFile string, logger *slog.Logger) (*Files, error) {
	f := &Files{certFile: certFile, keyFile: keyFile, logger: logger}
	if _, err := f.load(); err != nil {
		return nil, err
	}
	return f, nil
}

// Pair returns the last usable pair. It ignores the hosts, because the user chooses what the
// certificate covers.
func (f *Files) Pair([]string) (*Pair, error) { return f.current.Load(), nil }

// Run polls the files until ctx ends, and calls changed for each new pair.
// Unlike notifications, polling sees through swapped symbolic links.
func (f *Files) Run(ctx context.Context, changed func()) {
	for backoff.Sleep(ctx, pollInterval) {
		if f.poll() {
			changed()
		}
	}
}

func (f *Files) poll() bool {
	changed, err := f.load()
	if err != nil {
		if err.Error() != f.lastError {
			f.logger.Warn("keeping the old HTTPS certificate", "error", err)
		}
		f.lastError = err.Error()
		return false
	}
	f.lastError = ""
	if changed {
		f.logger.Info("loaded a new HTTPS certificate", "file", f.certFile)
	}
	return changed
}

func (f *Files) load() (changed bool, err error) {
	pair := new(Pair)
	if pair.Certificate, err = os.ReadFile(f.certFile); err != nil {
		return false, fmt.Errorf("reading --tls-cert: %w", err)
	}
	if pair.Key, err = os.ReadFile(f.keyFile); err != nil {
		return false, fmt.Errorf("reading --tls-key: %w", err)
	}
	if old := f.current.Load(); old != nil && bytes.Equal(old.Certificate, pair.Certificate) && bytes.Equal(old.Key, pair.Key) {
		return false, nil
	}
	leaf, err := pair.parseLeaf()
	if err != nil {
		return false, fmt.Errorf("--tls-cert %s and --tls-key %s are not a certificate and its key: %w", f.certFile, f.keyFile, err)
	}
	if time.Now().After(leaf.NotAfter) {
		f.logger.Warn("the HTTPS certificate has expired", "file", f.certFile, "expired", leaf.NotAfter)
	}
	f.current.Store(pair)
	return true, nil
}

func (p *Pair) parseLeaf() (*x509.Certificate, error) {
	parsed, err := tls.X509KeyPair(p.Certificate, p.Key)
	if err != nil {
		return nil, err
	}
	// X509KeyPair ignores a chain that breaks off after its first certificate.
	rest := p.Certificate
	for block := new(pem.Block); block != nil; {
		block, rest = pem.Decode(rest)
	}
	if bytes.Contains(rest, []byte("-----")) {
		return nil, errors.New("the chain is cut short")
	}
	return parsed.Leaf, nil
}
