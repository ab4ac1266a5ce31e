package config

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func check(t *testing.T, text string) error {
	c, err := Parse([]byte(text))
	if err != nil {
		return err
	}
	return c.Validate(t.TempDir())
}

func TestFilesThatSayNothingGiveTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# only a comment\n", "---\n", "\uFEFFlimits:\r\n  calls: 4096\r\n", "tls:\nlimits:\nlog:\n"} {
		if c, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(c, Default()) {
			t.Errorf("%q gave %+v, %v", text, c, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const issuer = "oidc: [{audience: a, roles: {g: [reader]}, "
	for text, want := range map[string]string{
		"lissen: x": `line 1: unknown key "lissen"`,
		"tenants:\n  default:\n    requir_context: []":         `line 3: unknown key "requir_context"`,
		"listen: a:1\nlisten: b:1":                             "already defined",
		"log: {}\n---\ntls: {}":                                "second document",
		"tenants: {Lending: {}}":                               "tenants.Lending",
		"verification: {every: 30}":                            "not a duration",
		"verification: {share: 0}":                             "verification.share",
		"limits: {calls: 0}":                                   "limits",
		"limits: {calls: 4294967296}":                          "limits",
		"log: {format: xml}":                                   "log.format",
		"log: {level: loud}":                                   "loud",
		"listen: '7411'":                                       "missing port",
		"listen: ':7411'":                                      "beyond loopback",
		"listen: '[::]:7411'":                                  "beyond loopback",
		"http: 0.0.0.0:7412":                                   "beyond loopback",
		"http: localhost.example.org:7412":                     "beyond loopback",
		"tls: {cert: c}":                                       "cert and key",
		"tls: {client_ca: ca}":                                 "client_ca",
		"tls: {clients: [{name: n, roles: [boss]}]}":           `"boss" is not a role`,
		"tls: {clients: [{name: n}, {name: n}]}":               "one tenant",
		issuer + "issuer: 'http://id.example', tenant: t}]":    "https",
		issuer + "issuer: 'https://id.example'}]":              "tenant_claim",
		"oidc: [{issuer: 'https://id.example', tenant: main}]": "audience",
	} {
		if err := check(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestWhatPermitsAnAddress(t *testing.T) {
	for _, text := range []string{
		"listen: localhost:0", "listen: '[::1]:7411'",
		"listen: ':7411'\ntls: {cert: c, key: k}", "http: ':7412'\ntls: {ended_by_proxy: true}",
	} {
		if err := check(t, text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "1095d": 1095 * day, "1d12h": 36 * time.Hour, " 7D ": 7 * day} {
		if got, err := ParseDuration(text); err != nil || time.Duration(got) != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "d", "7", "-1h", "-1d", "1d-1h", "1.5d", "3y", "1h2d", "106752d", "99999999999999999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		want := Duration(rapid.Int64Min(0).Draw(t, "nanoseconds"))
		if got, err := ParseDuration(want.String()); err != nil || got != want {
			t.Errorf("%v came back as %v, %v", want, got, err)
		}
	})
}

func TestTheExampleIsValid(t *testing.T) {
	c, err := Load("../../deploy/lacuna.yaml")
	if err == nil {
		err = c.Validate(t.TempDir())
	}
	if err != nil {
		t.Error(err)
	}
}

func TestTheReferenceHasEveryKey(t *testing.T) {
	reference, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(reflect.Type)
	visit = func(of reflect.Type) {
		switch of.Kind() {
		case reflect.Map, reflect.Slice, reflect.Pointer:
			visit(of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
				if key == "" || key == "-" {
					continue
				}
				if text := string(reference); !strings.Contains(text, key+"`") && !strings.Contains(text, key+".") && !strings.Contains(text, key+"[]") {
					t.Errorf("docs/configuration.md lacks the key %s of %s", key, of.Name())
				}
				visit(field.Type)
			}
		default:
		}
	}
	visit(reflect.TypeFor[Config]())
}
