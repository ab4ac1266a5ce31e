package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

func TestATenantsLimitsAreChecked(t *testing.T) {
	for limits, want := range map[string]string{
		`{share: 0.25, disk: 2TiB}`: "",
		`{share: 1, disk: 500 GB}`:  "",
		`{share: 0}`:                "share must be above 0",
		`{share: 25}`:               "share must be above 0",
		`{share: .nan}`:             "share must be above 0",
		`{disk: 500}`:               "such as 500GiB",
		`{disk: 15EiB}`:             "such as 500GiB",
	} {
		c, err := config.Parse([]byte("tenants: {a: {limits: " + limits + "}}"))
		if err == nil {
			err = c.Validate(t.TempDir())
		}
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", limits, err, want)
		}
	}
}
