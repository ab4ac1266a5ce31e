package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"reflect"
	"strings"
	"testing"
)

func judged(lower bool, factor float64, lacuna, peer Runs, parts ...Result) Result {
	r := Result{
		Row: "a<b", PeerName: Tessera, LowerIsBetter: lower, Parts: parts,
		Must: &Target{Factor: factor, Of: Tessera}, Runs: map[string]Runs{Lacuna: lacuna, Tessera: peer},
	}
	r.Judge()
	return r
}

func TestVerdicts(t *testing.T) {
	for want, r := range map[string]Result{
		"≥2× tessera: met":      judged(false, 2, Runs{1, 20, 900}, Runs{9, 11}),
		"≥2.1× tessera: MISSED": judged(false, 2.1, Runs{1, 20, 900}, Runs{9, 11}),
		"≤1.1× tessera: met":    judged(true, 1.1, Runs{10}, Runs{10}),
		"≤0.9× tessera: MISSED": judged(true, 0.9, Runs{10}, Runs{10}),
		"≥1× tessera: MISSED":   judged(false, 1, Runs{20}, Runs{10}, judged(false, 1, Runs{1}, Runs{2})),
		"≥3× tessera":           judged(false, 3, Runs{20}, nil),
	} {
		if got := r.verdict(r.Must); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARowIsHeldAgainstItsBestPeer(t *testing.T) {
	for lower, want := range map[bool]string{false: Grouped, true: Tessera} {
		r := Result{
			PeerName: BestPeer, LowerIsBetter: lower, Must: &Target{Factor: 1, Of: BestPeer},
			Runs: map[string]Runs{Lacuna: {5}, PostgreSQL: {5, 5, 90}, Grouped: {6}, Tessera: {4}, "disk": {100}},
		}
		r.Judge()
		if r.PeerName != want || r.Must.Of != want || *r.Peer != r.Runs[want][0] || *r.Must.Met {
			t.Errorf("want a miss against %s, got %+v", want, r)
		}
	}
}

func TestResultsSurviveJSONAndAreDrawn(t *testing.T) {
	want := []Result{judged(false, 2, Runs{30_000, 33_000, 27_000}, Runs{10_000}), judged(true, 1, Runs{5}, Runs{10})}
	var lines, table, svg bytes.Buffer
	for _, r := range want {
		if err := json.NewEncoder(&lines).Encode(r); err != nil {
			t.Fatal(err)
		}
	}
	got, err := ReadLines(&lines)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("read back %+v, %v", got, err)
	}
	if err := WriteTables(&table, got); err != nil || !strings.Contains(table.String(), "30k ±10%") {
		t.Errorf("table: %v\n%s", err, &table)
	}
	if err := WriteChart(&svg, got); err != nil {
		t.Fatal(err)
	}
	var drawn struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(svg.Bytes(), &drawn); err != nil || strings.Join(drawn.Texts, "|") != "a<b|3.00× Tessera|a<b|2.00× Tessera" {
		t.Errorf("chart: %v\n%s", err, &svg)
	}
}
