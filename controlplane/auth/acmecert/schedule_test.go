package acmecert

import (
	"crypto/x509"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

func TestRefusalsStayWithinTheRateLimit(t *testing.T) {
	refused := fmt.Errorf("solving challenge: %w", acme.Problem{Status: 400, Type: acme.ProblemTypeConnection})
	for range 100 { // The pauses are random.
		s, tries := newSchedule(), 0
		for elapsed := time.Duration(0); elapsed < time.Hour; elapsed += s.afterFailure(refused) {
			tries++
		}
		if tries < 2 || tries > 5 {
			t.Fatalf("%d tries in the first hour", tries)
		}
	}
}

func TestOutagesBackOffUntilASuccess(t *testing.T) {
	for _, outage := range []error{
		errors.New("connection refused"),
		acme.Problem{Status: 503, Type: acme.ProblemTypeServerInternal},
		acme.Problem{Status: 400, Type: acme.ProblemTypeBadNonce},
	} {
		s := newSchedule()
		for range 2 {
			first, last := s.afterFailure(outage), time.Duration(0)
			for range 20 {
				last = s.afterFailure(outage)
			}
			if first > 2*time.Second || last < 7*time.Minute || last > 15*time.Minute {
				t.Errorf("%v: the pauses go from %v to %v", outage, first, last)
			}
			s.afterSuccess(new(x509.Certificate))
		}
	}
}

func TestShortCertificatesAreCheckedMoreOften(t *testing.T) {
	for lifetime, want := range map[time.Duration]time.Duration{90 * 24 * time.Hour: time.Hour, time.Hour: 3 * time.Minute, time.Second: time.Second} {
		if got := newSchedule().afterSuccess(&x509.Certificate{NotAfter: time.Time{}.Add(lifetime)}); got != want {
			t.Errorf("with a lifetime of %v: got %v, want %v", lifetime, got, want)
		}
	}
}
