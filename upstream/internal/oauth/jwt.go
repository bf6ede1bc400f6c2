package oauth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// signAssertion proves that Omni holds the client's private key (RFC 7523).
// The key is read each time, so that it can be rotated in place.
func signAssertion(cfg Config, audience string) (string, error) {
	signer, err := newSigner(cfg.PrivateKeyFile, cfg.KeyID)
	if err != nil {
		return "", fmt.Errorf("oauth.private_key_file: %w", err)
	}
	now := time.Now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: cfg.ClientID, Subject: cfg.ClientID, Audience: jwt.Audience{audience}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(time.Minute)),
	}).Serialize()
}

func newSigner(path, keyID string) (jose.Signer, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	key, err := parseKey([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var algorithm jose.SignatureAlgorithm
	switch key := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[key.Params().BitSize]
	}
	if algorithm == "" {
		return nil, fmt.Errorf("%s: use an RSA, Ed25519, P-256, P-384 or P-521 key", path)
	}
	return jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: keyID}}, nil)
}

// parseKey passes over the certificates and curve parameters that tools write
// beside a key.
func parseKey(data []byte) (any, error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(block.Bytes)
		}
	}
	return nil, errors.New("found no unencrypted private key in PEM form")
}

// idTokenExpiry checks that an ID token is from the client's issuer and for
// the client. Its signature needs no check here: it came straight from the
// token endpoint, and goes only back there.
func idTokenExpiry(raw string, c client) (time.Time, error) {
	var claims jwt.Claims
	token, err := jwt.ParseSigned(raw, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
		jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.HS256,
	})
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return time.Time{}, errors.New("the identity provider sent no readable ID token; allow its client the openid scope")
	}
	if claims.Issuer != c.Issuer || !claims.Audience.Contains(c.ID) || claims.Expiry == nil {
		return time.Time{}, errors.New("the ID token is from another issuer, is for another client, or has no expiry")
	}
	return claims.Expiry.Time(), nil
}

func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), err
}
