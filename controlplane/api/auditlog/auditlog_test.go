package auditlog

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/usertoken"
)

func TestADryRunIsLoggedAsOneInAnyCase(t *testing.T) {
	for query, want := range map[string]bool{"dryRun=true": true, "DRYRUN=True": true, "dryRun=false": false, "": false} {
		var out strings.Builder
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPatch, "/x?"+query, nil)
		New(slog.New(slog.NewTextHandler(&out, nil))).ResourceWrite(r, &usertoken.Claims{User: "alice"}, http.StatusOK, nil)
		if !strings.Contains(out.String(), fmt.Sprint("dryRun=", want)) {
			t.Errorf("%q: got %s", query, &out)
		}
	}
}
