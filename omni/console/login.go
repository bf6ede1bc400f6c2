package console

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"omnimcp/omni"
)

const (
	linkLifetime    = time.Hour
	sessionLifetime = 12 * time.Hour
)

// Link returns an address that signs in to the console at base, for an hour.
func Link(ctx context.Context, g *omni.Gateway, base string, admin omni.Admin) (string, error) {
	pass, err := g.IssuePass(ctx, admin, linkLifetime)
	return strings.TrimSuffix(base, "/") + "/login?pass=" + pass, err
}

// cookie has a name for each port, because browsers share cookies between them.
func cookie(r *http.Request, value string, lifetime time.Duration) *http.Cookie {
	host := sha256.Sum256([]byte(r.Host))
	return &http.Cookie{
		Name: fmt.Sprintf("omni_%x", host[:4]), Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

func (c console) guard(next func(http.ResponseWriter, request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, err := r.Cookie(cookie(r, "", 0).Name)
		if err != nil {
			askToSignIn(w, nil)
			return
		}
		admin, err := c.CheckPass(r.Context(), session.Value)
		if err != nil {
			askToSignIn(w, errors.New("your session has ended"))
			return
		}
		next(w, request{r, r.Context(), admin})
	})
}

func askToSignIn(w http.ResponseWriter, why error) {
	render(w, http.StatusUnauthorized, view{Page: "login", Title: "Sign in", Error: why})
}

func (c console) followLink(w http.ResponseWriter, r *http.Request) {
	admin, err := c.CheckPass(r.Context(), r.URL.Query().Get("pass"))
	if err != nil {
		err = errors.New("this link has expired, or is for another gateway")
	}
	c.startSession(w, r, admin, err)
}

func (c console) signIn(w http.ResponseWriter, r *http.Request) {
	admin, err := c.SignIn(r.Context(), strings.TrimSpace(r.PostFormValue("token")))
	c.startSession(w, r, admin, err)
}

func (c console) startSession(w http.ResponseWriter, r *http.Request, admin omni.Admin, err error) {
	var pass string
	if err == nil {
		pass, err = c.IssuePass(r.Context(), admin, sessionLifetime)
	}
	if err != nil {
		askToSignIn(w, err)
		return
	}
	http.SetCookie(w, cookie(r, pass, sessionLifetime))
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func signOut(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, cookie(r, "", -time.Second))
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
