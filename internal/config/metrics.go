package config

import (
	"fmt"
	"os"
	"strings"
)

// minScraperToken is too long to be guessed.
const minScraperToken = 16

// Metrics says who may read /metrics.
type Metrics struct {
	// Public serves them without a credential beyond loopback too.
	Public bool `yaml:"public"`
	// TokenFile holds a bearer token that opens them, and nothing else.
	TokenFile string `yaml:"token_file"`
}

// Token returns what TokenFile holds now, or "" if none is set.
func (m Metrics) Token() (string, error) {
	if m.TokenFile == "" {
		return "", nil
	}
	text, err := os.ReadFile(m.TokenFile)
	if err != nil {
		return "", under("metrics.token_file", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF"))
	if len(token) < minScraperToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("metrics.token_file: %s must hold one word of at least %d ASCII characters", m.TokenFile, minScraperToken)
	}
	return token, nil
}
