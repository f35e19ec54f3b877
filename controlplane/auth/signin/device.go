package signin

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

// This file implements the device flow of RFC 8628. Warren is the authorization server, so the flow
// works even if the identity provider lacks it. The user code is derived from the device code, so
// nothing is stored until someone has signed in.

const (
	deviceLifetime = 10 * time.Minute
	pollSeconds    = 1
	// The letters of a user code spell no word and cannot be mistaken for digits. The last
	// checkLength letters are a checksum that catches typing errors.
	codeLetters             = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength, checkLength = 10, 2
)

func (s *Server) deriveLetters(text string, n int) string {
	code := s.Authority.Derive("device v1 " + text)[:n]
	for i, b := range code {
		code[i] = codeLetters[int(b)%len(codeLetters)]
	}
	return string(code)
}

func (s *Server) formatCode(code string) string {
	code += s.deriveLetters(code, checkLength)
	return code[:4] + "-" + code[4:8] + "-" + code[8:]
}

func (s *Server) userCode(deviceCode string) string {
	return s.formatCode(s.deriveLetters(deviceCode, codeLength))
}

// enteredCode returns the request's user code in its canonical form, or "" if the checksum is
// wrong.
func (s *Server) enteredCode(r *http.Request) string {
	strip := strings.NewReplacer("-", "", " ", "").Replace
	typed := strip(strings.ToUpper(r.FormValue("code")))
	if len(typed) != codeLength+checkLength {
		return ""
	}
	if code := s.formatCode(typed[:codeLength]); strip(code) == typed {
		return code
	}
	return ""
}

func (s *Server) startDevice(w http.ResponseWriter, _ *http.Request) {
	if !weblogin.IsSecureOrigin(s.PublicURL.Scheme, s.PublicURL.Host) {
		oauthError(w, "invalid_request", "this server's public URL has no HTTPS, so no browser can sign in; pass --token")
		return
	}
	device := s.Authority.Seal("device", time.Now().Add(deviceLifetime))
	address, code := s.PublicURL.String()+devicePath, s.userCode(device)
	writeJSON(w, http.StatusOK, map[string]any{
		"device_code": device, "user_code": code, "verification_uri": address, "verification_uri_complete": address + "?code=" + code,
		"expires_in": deviceLifetime.Seconds(), "interval": pollSeconds,
	})
}

func (s *Server) pollDevice(w http.ResponseWriter, r *http.Request) {
	var expires time.Time
	device := r.PostFormValue("device_code")
	if !s.Authority.Unseal("device", device, &expires) {
		oauthError(w, "invalid_grant", "this server did not hand out that device code")
		return
	}
	if time.Now().After(expires) {
		oauthError(w, "expired_token", "nobody confirmed the code in time; try again")
		return
	}
	// An error counts as pending, because the store may be back by the next poll.
	token, _ := s.redeem(r.Context(), "device "+s.userCode(device))
	if token == "" {
		oauthError(w, "authorization_pending", "the code has not been confirmed yet")
		return
	}
	writeJSON(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer"})
}

func oauthError(w http.ResponseWriter, code, description string) {
	writeJSON(w, http.StatusBadRequest, map[string]any{"error": code, "error_description": description})
}

func writeJSON(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

func devicePage(code string) page {
	return page{
		Title: "Sign in the warren command",
		Text:  "Go on only if you have just run `warren login` yourself, and it shows this code. Whoever ran it gets your access.",
		Code:  code, AskCode: true,
	}
}

func (s *Server) showDevice(w http.ResponseWriter, r *http.Request) error {
	if s.provider == nil {
		if session, err := s.sessionOrRedirect(w, r, r.URL.RequestURI()); session == nil {
			return err
		}
	}
	devicePage(s.enteredCode(r)).write(w)
	return nil
}

// confirmDevice gives the device its own login, which stays valid when the browser signs out.
func (s *Server) confirmDevice(w http.ResponseWriter, r *http.Request) error {
	code := s.enteredCode(r)
	if code == "" {
		retry := devicePage("")
		retry.status, retry.Problem = http.StatusBadRequest, "That is not a code from this server. Check it for a typing error."
		retry.write(w)
		return nil
	}
	if s.provider != nil {
		return s.startFlow(w, r, flow{Device: code})
	}
	session, err := s.sessionOrRedirect(w, r, devicePath+"?code="+code)
	if session == nil {
		return err
	}
	claims := *session
	if len(claims.Parents) == 0 { // The session came from an identity provider that has since been removed.
		claims.Parents = []string{claims.ID}
	}
	claims.ID = rand.Text()
	return s.approveDevice(w, r, code, claims)
}

func (s *Server) approveDevice(w http.ResponseWriter, r *http.Request, code string, claims usertoken.Claims) error {
	token, err := s.Authority.Sign(claims)
	if err == nil {
		err = s.saveGrant(r.Context(), "device "+code, token, deviceLifetime)
	}
	if errors.Is(err, store.ErrConflict) {
		return errorPage(http.StatusConflict, "This code has been confirmed already", "Run `warren login` again for a new one.")
	} else if err != nil {
		return err
	}
	s.recordSignIn(r, claims, "device code")
	page{Title: "The warren command is signed in", Text: "You can close this page, and go back to the terminal.", User: claims.User}.write(w)
	return nil
}
