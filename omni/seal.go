package omni

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"omnimcp/omni/internal/content"
	"omnimcp/omni/internal/storage"
)

const roundLifetime = 10 * time.Minute

var errBadSeal = errors.New("the sealed state is not valid")

// A sealer lets state travel through a caller, who can neither read nor change
// it. All gateways of a deployment share its key.
type sealer struct {
	keys, used *storage.Bucket
	secret     atomic.Pointer[[]byte]
}

type sealed struct {
	ID      string          `json:"id"`
	Expires time.Time       `json:"expires"`
	State   json.RawMessage `json:"state"`
}

func newSealer(store *storage.Store) *sealer {
	return &sealer{
		keys: store.Bucket(storage.BucketSpec{Name: "keys", Version: 1}),
		used: store.Bucket(storage.BucketSpec{Name: "rounds", Version: 1, TTL: 2 * roundLifetime}),
	}
}

// key derives a key for one purpose from the secret, which the first to ask makes.
func (s *sealer) key(ctx context.Context, purpose string) ([]byte, error) {
	for s.secret.Load() == nil {
		secret, _, err := s.keys.Get(ctx, "secret")
		if errors.Is(err, fs.ErrNotExist) {
			secret = []byte(rand.Text() + rand.Text())
			err = s.keys.Swap(ctx, "secret", secret, 0)
		}
		if err == nil {
			s.secret.Store(&secret)
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return hkdf.Key(sha256.New, *s.secret.Load(), nil, purpose, 32)
}

func (s *sealer) cipher(ctx context.Context) (cipher.AEAD, error) {
	key, err := s.key(ctx, "seal 1")
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (s *sealer) seal(ctx context.Context, state any, boundTo []byte, lifetime time.Duration) (string, error) {
	aead, err := s.cipher(ctx)
	if err != nil {
		return "", err
	}
	plain := content.JSON(sealed{rand.Text(), time.Now().Add(lifetime), content.JSON(state)})
	return base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, plain, boundTo)), nil
}

// open reads a token into state, and returns its id.
func (s *sealer) open(ctx context.Context, token string, boundTo []byte, state any) (id string, err error) {
	aead, err := s.cipher(ctx)
	if err != nil {
		return "", err
	}
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil {
		data, err = aead.Open(nil, nil, data, boundTo)
	}
	var opened sealed
	if err != nil || json.Unmarshal(data, &opened) != nil || time.Now().After(opened.Expires) {
		return "", errBadSeal
	}
	return opened.ID, json.Unmarshal(opened.State, state)
}

// openOnce is open for a token that lasts at most roundLifetime, and works once.
func (s *sealer) openOnce(ctx context.Context, token string, boundTo []byte, state any) error {
	id, err := s.open(ctx, token, boundTo, state)
	if err == nil {
		err = s.used.Swap(ctx, id, []byte{}, 0)
	}
	if errors.Is(err, fs.ErrExist) {
		return errBadSeal
	}
	return err
}

// digest is keyed, so that nobody can guess a secret argument from it.
func (s *sealer) digest(ctx context.Context, data []byte) ([]byte, error) {
	key, err := s.key(ctx, "digest 1")
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil), err
}
