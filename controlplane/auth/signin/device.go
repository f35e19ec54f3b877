package signin

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/core/storage"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/internal/weblogin"
)

// This file is the device flow, RFC 8628. Warren is its authorization server, so it
// works with a provider that has none. Nothing is stored until someone has signed
// in: the user's code follows from the device's.

const (
	deviceLifetime = 10 * time.Minute
	pollSeconds    = 1
	// A code's letters spell no word, and are not mistaken for digits. Its last ones
	// catch a typing error.
	codeLetters             = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength, checkLength = 10, 2
)

func (s *Server) letters(text string, n int) string {
	code := s.Authority.Derive("device v1 " + text)[:n]
	for i, b := range code {
		code[i] = codeLetters[int(b)%len(codeLetters)]
	}
	return string(code)
}

func (s *Server) spell(code string) string {
	code += s.letters(code, checkLength)
	return code[:4] + "-" + code[4:8] + "-" + code[8:]
}

func (s *Server) userCode(deviceCode string) string {
	return s.spell(s.letters(deviceCode, codeLength))
}

// typedCode returns the request's code as it was handed out, or "" if it cannot have been.
func (s *Server) typedCode(r *http.Request) string {
	plain := strings.NewReplacer("-", "", " ", "").Replace
	typed := plain(strings.ToUpper(r.FormValue("code")))
	if len(typed) != codeLength+checkLength {
		return ""
	} else if code := s.spell(typed[:codeLength]); plain(code) == typed {
		return code
	}
	return ""
}

func (s *Server) startDevice(w http.ResponseWriter, _ *http.Request) {
	if !weblogin.Safe(s.PublicURL.Scheme, s.PublicURL.Host) {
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
	} else if time.Now().After(expires) {
		oauthError(w, "expired_token", "nobody confirmed the code in time; try again")
	} else if token, _ := s.redeem(r.Context(), "device "+s.userCode(device)); token == "" { // The store may be back for the next poll.
		oauthError(w, "authorization_pending", "the code has not been confirmed yet")
	} else {
		writeJSON(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer"})
	}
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

func (s *Server) offerDevice(w http.ResponseWriter, r *http.Request) error {
	if s.provider == nil {
		if session, err := s.session(r); err != nil {
			return err
		} else if session == nil {
			weblogin.Redirect(w, signInURL(r.URL.RequestURI()))
			return nil
		}
	}
	devicePage(s.typedCode(r)).write(w)
	return nil
}

// confirmDevice gives the device a login of its own, which outlasts the browser's.
func (s *Server) confirmDevice(w http.ResponseWriter, r *http.Request) error {
	code := s.typedCode(r)
	if code == "" {
		again := devicePage("")
		again.status, again.Problem = http.StatusBadRequest, "That is not a code from this server. Check it for a typing error."
		again.write(w)
		return nil
	}
	if s.provider != nil {
		return s.startFlow(w, r, flow{Device: code})
	}
	session, err := s.session(r)
	if err != nil {
		return err
	} else if session == nil {
		weblogin.Redirect(w, signInURL(devicePath+"?code="+code))
		return nil
	}
	claims := *session
	if len(claims.Parents) == 0 { // It is left from a provider that has since been removed.
		claims.Parents = []string{claims.ID}
	}
	claims.ID = rand.Text()
	return s.admitDevice(w, r, code, claims)
}

func (s *Server) admitDevice(w http.ResponseWriter, r *http.Request, code string, claims usertoken.Claims) error {
	token, err := s.Authority.Sign(claims)
	if err == nil {
		err = s.grant(r.Context(), "device "+code, token, deviceLifetime)
	}
	if errors.Is(err, storage.ErrConflict) {
		return refuse(http.StatusConflict, "This code has been confirmed already", "Run `warren login` again for a new one.")
	} else if err != nil {
		return err
	}
	s.signedIn(r, claims, "device code")
	page{Title: "The warren command is signed in", Text: "You can close this page, and go back to the terminal.", User: claims.User}.write(w)
	return nil
}
