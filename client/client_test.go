package client

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"
)

func TestATokenLeavesTheMachineInTheClearOnlyWhenAskedTo(t *testing.T) {
	for addr, loopback := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "LocalHost:1": true,
		"192.0.2.1:1": false, "localhost.example:1": false, "127.0.0.1.example:1": false, ":1": false,
		"127.0.0.1:1,[::1]:1": true, "127.0.0.1:1,192.0.2.1:1": false, "192.0.2.1:1,127.0.0.1:1": false,
	} {
		secure := func(o Options) bool { return o.transport(strings.Split(addr, ",")).Info().SecurityProtocol == "tls" }
		if secure(Options{}) == loopback || secure(Options{Plaintext: true}) || !secure(Options{TLS: new(tls.Config)}) {
			t.Errorf("%s gets the wrong transport", addr)
		}
	}
}

func TestATokenMayComeAsItsFileHasIt(t *testing.T) {
	for _, token := range []string{"secret", "secret\n", "secret\r\n", " secret "} {
		source := bearer(func(context.Context) (string, error) { return token, nil })
		sent, err := source.GetRequestMetadata(t.Context())
		if err != nil || sent["authorization"] != "Bearer secret" {
			t.Errorf("%q is sent as %q, %v", token, sent, err)
		}
	}
}
