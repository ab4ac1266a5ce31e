package cli

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

type patient struct{ id, family, phone, ssn, street string }

var (
	erasedPatient = patient{"7d1f0c52-91ab", "Quillfeather", "555-014-2277", "999-11-4821", "41 Larkspur Wynd"}
	otherPatient  = patient{"c04be7a9-33de", "Ostrander", "555-019-8830", "999-52-7706", "8 Tanyard Row"}
)

func (p patient) reference() string { return "Patient/" + p.id }

// resources returns her Patient, and then what refers to it.
func (p patient) resources() []string {
	return []string{
		fmt.Sprintf(`{"resourceType":"Patient","id":%q,"identifier":[{"system":"ssn","value":%q}],"name":[{"family":%q}],`+
			`"telecom":[{"value":%q}],"gender":"female","address":[{"line":[%q]}]}`, p.id, p.ssn, p.family, p.phone, p.street),
		fmt.Sprintf(`{"resourceType":"Encounter","status":"finished", "subject":{"reference":%q,"display":"Mrs. %s"}}`, p.reference(), p.family),
		fmt.Sprintf(`{"resourceType":"Immunization","vaccineCode":{"text":"Tetanus"},"patient":{"reference":%q}}`, p.reference()),
		fmt.Sprintf(`{"resourceType":"Immunization","patient":{"reference":%q},"vaccineCode":{"text":"Polio"},"dose":0.50}`, p.reference()),
	}
}

// fhirFiles writes the resources of both patients.
func fhirFiles(t *testing.T) (patients, others string) {
	write := func(name string, rows ...string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(strings.Join(rows, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	hers := erasedPatient.resources()
	theirs := otherPatient.resources()
	return write("Patient.jsonl", hers[0], theirs[0]), write("Others.jsonl", slices.Concat(hers[1:], theirs[1:])...)
}

// erasesThePatient imports, erases her, imports again, and checks that only the other patient is left.
func (u typist) erasesThePatient(imports ...[]string) {
	u.t.Helper()
	p := erasedPatient
	identifying := []string{p.id, p.family, p.phone, p.ssn, p.street}
	for _, args := range imports {
		u.says("ledger: 0.", 0, "", "import --type-from resourceType", args...)
	}
	for _, text := range identifying {
		u.says(`"seq"`, 0, "", "find --json", text)
	}
	u.runs(0, "", "erase --reason asked --yes --subject", p.reference())
	for _, args := range imports {
		u.says("Imported: 0.", 0, "", "import --type-from resourceType", args...)
	}
	everything := u.runs(0, "", "log --all --payloads --json")
	for _, text := range identifying {
		if found := u.runs(0, "", "find --json", text); strings.Contains(found, `"seq"`) || strings.Contains(everything, text) {
			u.t.Errorf("%s is still there: %s", text, found)
		}
	}
	if got := u.payloads(); !slices.Equal(got, otherPatient.resources()) {
		u.t.Errorf("the retained payloads are %q", got)
	}
	err := filepath.WalkDir(u.daemon.Dir.Path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(p.id)) {
			u.t.Errorf("%s holds her id", path)
		}
		if os.IsNotExist(err) {
			return nil // the daemon has merged it into another
		}
		return err
	})
	if err != nil {
		u.t.Fatal(err)
	}
}

func TestAPatientGoesWithTheNameOfHerStream(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	patients, others := fhirFiles(t)
	const who = "subject.reference|patient.reference|Patient/{id}"
	u.erasesThePatient([]string{patients, others, "--stream-from", who, "--subject-from", who})
	if got := strings.Count(u.runs(0, "", "log"), "[erased stream name"); got != len(erasedPatient.resources()) {
		t.Errorf("%d facts are in a stream whose name is erased", got)
	}
}

func TestAPatientGoesAndHerImmunisationsStillCount(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	patients, others := fhirFiles(t)
	u.erasesThePatient(
		[]string{patients, "--stream-from", "resourceType", "--personal", "Patient/{id}=id|identifier|name|telecom|address|photo"},
		[]string{others, "--stream-from", "resourceType", "--personal", "subject.reference|patient.reference=subject|patient"},
	)
	var vaccines []string
	for line := range strings.Lines(u.runs(0, "", "log --stream Immunization --payloads --json")) {
		if remainder := gjson.Get(line, "remainder").String(); gjson.Valid(remainder) {
			vaccines = append(vaccines, gjson.Get(remainder, "vaccineCode.text").String())
		}
	}
	if !slices.Equal(vaccines, []string{"Tetanus", "Polio"}) {
		t.Errorf("of her immunisations, %q are left", vaccines)
	}
}
