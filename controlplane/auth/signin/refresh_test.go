package signin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/oauth2"
)

func TestLoginWithoutRefreshTokenEndsInTime(t *testing.T) {
	s := &Server{provider: new(provider)}
	for age, ends := range map[time.Duration]bool{unconfirmedLifetime - time.Minute: false, unconfirmedLifetime + time.Minute: true} {
		if endReason := s.confirmWithProvider(t.Context(), &loginRecord{Confirmed: time.Now().Add(-age)}, "ann"); (endReason != "") != ends {
			t.Errorf("%v after the last sign-in, the reason to end it is %q", age, endReason)
		}
	}
}

func TestOnlyASecondRefusalEndsLogins(t *testing.T) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"error": "invalid_grant"}`)
	}))
	defer tokens.Close()
	s := &Server{provider: &provider{client: tokens.Client()}, metrics: newMetrics(prometheus.NewRegistry())}
	s.provider.discovered.Store(&discovery{oauth: oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: tokens.URL}}})

	record := loginRecord{RefreshToken: "replaced", Confirmed: time.Now()}
	for i, want := range []string{"", errWithdrawn.Error()} {
		if got := s.confirmWithProvider(t.Context(), &record, "ann"); got != want {
			t.Errorf("after refusal %d, the reason to end the logins is %q, want %q", i+1, got, want)
		}
	}
}
