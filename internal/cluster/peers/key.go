package peers

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	// The prefix lets scanners of source code and logs recognise a key.
	keyPrefix = "lacuna-cluster-"
	keySize   = 32
	// certifiedName is in every member's certificate. It is no host's.
	certifiedName = "member.lacuna.invalid"
)

// A Key is what the members of a cluster share. Whoever has it can join them, and is given every secret.
type Key [keySize]byte

// NewKey returns the text of a new key.
func NewKey() string {
	var key Key
	_, _ = rand.Read(key[:]) // it never fails
	return keyPrefix + hex.EncodeToString(key[:])
}

// ReadKey returns the key in a file.
func ReadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Key{}, err
	}
	digits, prefixed := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	key, err := hex.DecodeString(digits)
	if !prefixed || err != nil || len(key) != keySize {
		return Key{}, fmt.Errorf("%s does not hold a cluster key; `lacuna cluster keygen` makes one", path)
	}
	return Key(key), nil
}

// tlsConfig serves both ends of a connection. Every member derives the same authority
// from the key, and has it certify a key pair that lasts as long as the process.
func (k Key) tlsConfig() (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, k[:], nil, "lacuna cluster authority", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	authorityKey := ed25519.NewKeyFromSeed(seed)
	// No member's clock can be so wrong that the others refuse it.
	never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Lacuna cluster"}, NotBefore: time.Unix(0, 0), NotAfter: never,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, err
	}
	authority, parseErr := x509.ParseCertificate(encoded)
	public, private, err := ed25519.GenerateKey(nil)
	if err := errors.Join(parseErr, err); err != nil {
		return nil, err
	}
	member := &x509.Certificate{
		DNSNames: []string{certifiedName}, NotBefore: time.Unix(0, 0), NotAfter: never, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	encoded, err = x509.CreateCertificate(rand.Reader, member, authority, public, authorityKey)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: private}},
		ServerName: certifiedName, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}, nil
}
