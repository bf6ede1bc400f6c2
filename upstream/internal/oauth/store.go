package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const recordVersion = 1

var errDamaged = errors.New("the saved login is damaged")

// record is one saved login. One without a Token only remembers things for the
// next login.
type record struct {
	Version  int      `json:"v"`
	Client   client   `json:"client,omitzero"`
	Resource string   `json:"resource,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`
	// Token is an access token, or an identity provider's ID token.
	Token        string    `json:"token,omitempty"`
	RenewAt      time.Time `json:"renew_at,omitzero"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	// Asked is what the server has demanded since the login.
	Asked challenge `json:"asked,omitzero"`

	// revision changes whenever the file does.
	revision string
}

func (r *record) due() bool {
	return !r.RenewAt.IsZero() && !time.Now().Before(r.RenewAt)
}

// store keeps each record in a file that only the user can read. Readers take
// no lock, because files are replaced whole.
type store struct {
	dir   string
	lease time.Duration
}

func (s store) path(key string) string {
	return filepath.Join(s.dir, key+".json")
}

// read returns an empty record for a missing file, and beside any error.
func (s store) read(key string) (*record, error) {
	data, err := os.ReadFile(s.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return &record{revision: "none"}, nil
	}
	if err != nil {
		return &record{}, fmt.Errorf("reading the saved login: %w", err)
	}
	revision := digest(string(data))[:16]
	r := &record{revision: revision}
	// Unmarshal goes on past a field of the wrong type, so a newer layout
	// still gives its version.
	err = json.Unmarshal(data, r)
	switch {
	case r.Version > recordVersion:
		return &record{}, fmt.Errorf("%s was written by a newer Omni (format %d, this one reads %d); upgrade Omni", s.path(key), r.Version, recordVersion)
	case err != nil || r.Version < 1:
		return &record{revision: revision}, errDamaged
	}
	return r, nil
}

// write replaces the record, or deletes it if r is nil.
func (s store) write(key string, r *record) error {
	if r == nil {
		if err := os.Remove(s.path(key)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	r.Version = recordVersion
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(s.dir, key+".*.tmp") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(append(data, '\n'))
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return rename(temp.Name(), s.path(key))
}

// rename tries for a moment, because Windows refuses while another process
// reads the file, and a rotated refresh token exists nowhere else.
func rename(from, to string) error {
	err := os.Rename(from, to)
	for tries := 0; err != nil && tries < 40; tries++ {
		time.Sleep(pollInterval)
		err = os.Rename(from, to)
	}
	return err
}
