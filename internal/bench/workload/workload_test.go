package workload

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/klauspost/compress/s2"
)

func events(t *testing.T, o Options, count int) []Event {
	t.Helper()
	source, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return source.Fill(new(Batch), 0, count)
}

func distinct(events []Event, key func(Event) string) int {
	seen := map[string]bool{}
	for _, e := range events {
		seen[key(e)] = true
	}
	return len(seen)
}

func TestPayloadsAreDistinctJSONOfTheSizeAsked(t *testing.T) {
	for _, size := range []int{MinSize, 200, 1024, 64 << 10} {
		all := events(t, Options{Size: size, Streams: 100}, poolSize/size+10)
		for _, e := range all[len(all)-200:] {
			var fields struct{ Stream, Subject, Type string }
			if err := json.Unmarshal(e.Payload, &fields); err != nil {
				t.Fatalf("%s: %v", e.Payload, err)
			}
			if len(e.Payload) != size || fields.Stream != e.Stream || fields.Subject != e.Subject || fields.Type != e.Type {
				t.Fatalf("want %d bytes about %s of type %s, got %s", size, e.Subject, e.Type, e.Payload)
			}
		}
		if n := distinct(all, func(e Event) string { return string(e.Payload) }); n != len(all) {
			t.Errorf("size %d: %d distinct payloads of %d", size, n, len(all))
		}
	}
}

func TestCompression(t *testing.T) {
	for incompressible, want := range map[bool][2]float64{false: {0.62, 0.68}, true: {0.98, 1.02}} {
		var plain, packed float64
		for _, e := range events(t, Options{Size: 1024, Streams: 100, Incompressible: incompressible}, 1000) {
			plain += float64(len(e.Payload))
			packed += float64(len(s2.Encode(nil, e.Payload)))
		}
		if got := packed / plain; got < want[0] || got > want[1] {
			t.Errorf("incompressible %v: S2 leaves %.3f, want %v", incompressible, got, want)
		}
	}
}

func TestIDs(t *testing.T) {
	for random, version := range map[bool]uuid.Version{false: 7, true: 4} {
		all := events(t, Options{Size: 1024, Streams: 1, RandomIDs: random}, 5000)
		for _, e := range all {
			if id, err := uuid.Parse(e.ID); err != nil || id.Version() != version || id.Variant() != uuid.RFC4122 {
				t.Fatalf("%s is not a UUID of version %d: %v", e.ID, version, err)
			}
		}
		rising := slices.IsSortedFunc(all, func(a, b Event) int { return strings.Compare(a.ID, b.ID) })
		if n := distinct(all, func(e Event) string { return e.ID }); n != len(all) || rising == random {
			t.Errorf("version %d: %d distinct ids of %d, rising: %v", version, n, len(all), rising)
		}
	}
}

func TestNames(t *testing.T) {
	stream, subject := func(e Event) string { return e.Stream }, func(e Event) string { return e.Subject }
	all := events(t, Options{Size: 1024, Streams: 1000}, 20_000)
	for _, part := range [][]Event{all[:1000], all[1000:]} {
		if streams, subjects := distinct(part, stream), distinct(part, subject); streams != 1000 || subjects != 1000 {
			t.Errorf("%d events have %d streams and %d subjects, want 1000 of each", len(part), streams, subjects)
		}
	}
	hot := events(t, Options{Size: 1024, Streams: 1000, Hot: true}, 1000)
	if streams, subjects := distinct(hot, stream), distinct(hot, subject); streams != 1 || subjects != 1000 {
		t.Errorf("a hot workload has %d streams and %d subjects", streams, subjects)
	}
}

func TestTheSeedDecidesThePayloads(t *testing.T) {
	payload := func(seed uint64) []byte { return events(t, Options{Seed: seed, Size: 1024, Streams: 9}, 1)[0].Payload }
	if first := payload(1); !bytes.Equal(first, payload(1)) || bytes.Equal(first, payload(2)) {
		t.Error("payloads do not follow the seed")
	}
}

func TestCorpus(t *testing.T) {
	dir := t.TempDir()
	if _, err := New(Options{Streams: 1, Corpus: dir}); err == nil {
		t.Error("an empty folder was taken as a corpus")
	}
	for name, text := range map[string]string{"a.jsonl": "{\"a\":1}\r\n\r\n{\"a\":2}", "SOURCE.txt": "not data\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, e := range events(t, Options{Streams: 1, Corpus: dir}, 4) {
		got = append(got, string(e.Payload))
	}
	slices.Sort(got)
	if want := []string{`{"a":1}`, `{"a":1}`, `{"a":2}`, `{"a":2}`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkFill(b *testing.B) {
	source, err := New(Options{Size: 1024, Streams: 100_000})
	if err != nil {
		b.Fatal(err)
	}
	var batch Batch
	for n := uint64(0); b.Loop(); n += 1000 {
		source.Fill(&batch, n, 1000)
	}
}
