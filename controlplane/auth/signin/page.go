package signin

import (
	"cmp"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"time"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"split": strings.Split,
	"odd":   func(i int) bool { return i%2 == 1 },
}).Parse(pageSource))

// A page is the data for page.html. A handler refuses a request by returning a page as its error.
type page struct {
	status int
	// In Text, backquotes mark a command.
	Title, Text string
	// Problem and User may hold untrusted text.
	Problem, User string

	// SignIn shows a link to sign in. AskToken and AskCode each show a form.
	SignIn, AskToken, AskCode bool
	Next, Code                string
}

func errorPage(status int, title, text string) page {
	return page{status: status, Title: title, Text: text}
}

func signInAgainPage(status int, title, text string) page {
	return page{status: status, Title: title, Text: text, SignIn: true}
}

func forbiddenPage(user, title, text string) page {
	return page{status: http.StatusForbidden, Title: title, Text: text, User: user}
}

func (p page) Error() string { return p.Title }

func (p page) write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_ = pageTemplate.Execute(w, p) // It fails only if the client has gone.
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	refused, ok := errors.AsType[page](err)
	if ok {
		s.auditRefusal(r, refused.User, refused.Title)
	} else {
		s.Log.Warn("a sign-in failed", "path", r.URL.Path, "error", err)
		refused = errorPage(http.StatusServiceUnavailable, "Warren cannot do this right now", "Try again in a moment. The control plane's log has the cause.")
	}
	s.metrics.countFailure(refused.status)
	refused.write(w)
}

func (s *Server) auditRefusal(r *http.Request, user, reason string) {
	if s.refusals.First([3]string{user, clientAddress(r), reason}, time.Now()) {
		s.Audit.Info("sign-in refused", "user", user, "reason", reason, "client", clientAddress(r))
	}
}
