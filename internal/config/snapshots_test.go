package config_test

import (
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

func TestStoresAreChecked(t *testing.T) {
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // the kind that most operators have
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for tenants, want := range map[string]string{
		`a: {snapshots: {store: s, keys: k, every: 1h}, tiering: {store: s3://bulk/a, cache: 2GiB}, publish: {store: s3://logs/a}}`: "",
		`a: {snapshots: {store: s3://backups/a, recipients: [PUBLIC]}}`:                                                             "",
		`a: {snapshots: {store: s3://backups/a, keys: k}}`:                                                                          "",
		`a: {snapshots: {every: 1h}}`:                                         "need a store",
		`a: {snapshots: {store: s3://backups/a}}`:                             "at least one age recipient",
		`a: {snapshots: {store: s3://backups/a, recipients: [PRIVATE]}}`:      "not an age public key",
		`a: {snapshots: {store: s, recipients: [PUBLIC]}}`:                    "",
		`a: {snapshots: {store: s, recipients: [PRIVATE]}}`:                   "not an age public key",
		`a: {snapshots: {store: s, keys: s/data}}`:                            "overlaps",
		`a: {snapshots: {store: s}}, b: {snapshots: {store: ./s/}}`:           "overlaps",
		`a: {snapshots: {store: data/tenants/x}}`:                             "overlaps",
		`a: {snapshots: {store: www/s}, publish: {store: www}}`:               "overlaps",
		`a: {tiering: {store: s3://bulk/a}, publish: {store: s3://bulk}}`:     "overlaps",
		`a: {tiering: {store: t}, deletion_ledger: {path: t, retention: 1d}}`: "overlaps",
		`a: {tiering: {store: t, cache: 1KiB}}`:                               "is not a size from",
		`a: {publish: {store: "ftp://logs"}}`:                                 "a location is a folder or",
	} {
		tenants = strings.NewReplacer("PUBLIC", identity.Recipient().String(), "PRIVATE", identity.String()).Replace(tenants)
		c, err := config.Parse([]byte("s3: {endpoint: 'http://127.0.0.1:1', credentials_file: credentials}\ntenants: {" + tenants + "}"))
		if err == nil {
			err = c.Validate("data")
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "AGE-SECRET")) {
			t.Errorf("%s: %v", tenants, err)
		}
	}
}
