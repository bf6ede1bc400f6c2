package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// savedToken returns the token of the server's login, or "" if there is none.
// It is renewed first if it is due, or is the one that the server rejected.
// The file is read each time, so a login or logout elsewhere counts at once.
func (m *Manager) savedToken(ctx context.Context, s Server, rejected string) (string, error) {
	seen, err := m.store.read(s.Key)
	if errors.Is(err, errDamaged) {
		return "", fmt.Errorf("%w: %w", ErrLoginRequired, err)
	}
	if err != nil || seen.Token == "" || !seen.due() && seen.Token != rejected {
		return seen.Token, err
	}
	if seen.RefreshToken == "" {
		return "", nil
	}
	err = m.store.update(ctx, s.Key, func(current *record) (*record, error) {
		if current.Token != seen.Token || !current.RenewAt.Equal(seen.RenewAt) {
			return nil, errUnchanged // someone else has renewed it
		}
		// A caller that hangs up must not cost everyone the rotated token.
		return m.refresh(context.WithoutCancel(ctx), s, current)
	})
	if err != nil {
		return "", fmt.Errorf("renewing the login: %w", err)
	}
	renewed, err := m.store.read(s.Key)
	return renewed.Token, err
}

// refresh returns the record with new tokens, or with none if the issuer has
// ended the login. A passing failure is an error, and keeps the login.
func (m *Manager) refresh(ctx context.Context, s Server, r *record) (*record, error) {
	token, err := m.requestToken(ctx, s, r.Client, grant("refresh_token", "refresh_token", r.RefreshToken, "resource", r.Resource))
	if refused, ok := errors.AsType[*refusal](err); err != nil && (!ok || !refused.final()) {
		return nil, err
	}
	if err != nil || r.take(s, token) != nil {
		r.Token, r.RefreshToken = "", ""
	}
	return r, nil
}

// remember keeps a challenge for the next login, which runs in another process.
func (m *Manager) remember(ctx context.Context, s Server, c challenge) error {
	news := func(r *record) bool {
		all := c.and(r.Asked)
		return all.Metadata != r.Asked.Metadata || !slices.Equal(all.Scopes, r.Asked.Scopes)
	}
	if saved, err := m.store.read(s.Key); err != nil || !news(saved) {
		return err
	}
	return m.store.update(ctx, s.Key, func(r *record) (*record, error) {
		r.Asked = c.and(r.Asked)
		return r, nil
	})
}
