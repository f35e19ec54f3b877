package acmecert

import (
	"crypto/x509"
	"errors"
	"net/http"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/warren-rde/warren/internal/backoff"
)

const minCheckInterval, maxCheckInterval = time.Second, time.Hour

// A schedule decides how long to wait before a host's certificate is checked again.
type schedule struct{ outages, refusals backoff.Backoff }

func newSchedule() *schedule {
	return &schedule{
		outages: backoff.Backoff{Min: 2 * time.Second, Max: 15 * time.Minute},
		// Let's Encrypt allows a host five failed challenges in an hour.
		refusals: backoff.Backoff{Min: 4 * time.Minute, Max: 6 * time.Hour},
	}
}

// afterSuccess returns an interval that gives several checks within the last third of a
// certificate's lifetime, when certmagic renews it.
func (s *schedule) afterSuccess(leaf *x509.Certificate) time.Duration {
	s.outages.Reset()
	s.refusals.Reset()
	return min(max(leaf.NotAfter.Sub(leaf.NotBefore)/20, minCheckInterval), maxCheckInterval)
}

func (s *schedule) afterFailure(err error) time.Duration {
	if _, refused := refusal(err); refused {
		return s.refusals.Next()
	}
	return s.outages.Next()
}

// refusal reports whether err is a refusal by the CA that a quick retry would only repeat, and
// returns the CA's reason.
func refusal(err error) (acme.Problem, bool) {
	problem, ok := errors.AsType[acme.Problem](err)
	return problem, ok && problem.Status < http.StatusInternalServerError && problem.Type != acme.ProblemTypeBadNonce
}
