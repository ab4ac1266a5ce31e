package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A memoryLedger keeps the daemon's promise about ids.
type memoryLedger struct {
	facts []*lacunav1.NewFact
	byID  map[string]*lacunav1.NewFact
	// before runs at the start of each call, and may fail it.
	landed bool // since the import began
	before func(facts []*lacunav1.NewFact) error
}

func (l *memoryLedger) Begin(_ context.Context, facts []*lacunav1.NewFact, after string) func() ([]*lacunav1.Receipt, error) {
	return func() ([]*lacunav1.Receipt, error) {
		if after != "" && l.byID[after] == nil || after == "" && l.landed {
			return nil, errors.New("the batch does not say which one it follows")
		}
		l.landed = true
		return l.append(facts)
	}
}

func (l *memoryLedger) Has(_ context.Context, id string) (bool, error) { return l.byID[id] != nil, nil }

func (l *memoryLedger) Known(_ context.Context, facts []*lacunav1.NewFact) (receipts []*lacunav1.Receipt, _ error) {
	for i, f := range facts {
		old := l.byID[f.Id]
		if old == nil {
			break
		}
		if !proto.Equal(old, f) {
			return nil, &client.Error{Reason: lacunav1.ReasonIDConflict, Fact: i}
		}
		receipts = append(receipts, &lacunav1.Receipt{Duplicate: true, Salt: []byte{1}})
	}
	return receipts, nil
}

func (l *memoryLedger) append(facts []*lacunav1.NewFact) (receipts []*lacunav1.Receipt, err error) {
	if l.before != nil {
		if err := l.before(facts); err != nil {
			return nil, err
		}
	}
	for i, f := range facts {
		if old := l.byID[f.Id]; old != nil && !proto.Equal(old, f) {
			return nil, &client.Error{Reason: lacunav1.ReasonIDConflict, Fact: i}
		}
	}
	if l.byID == nil {
		l.byID = map[string]*lacunav1.NewFact{}
	}
	for _, f := range facts {
		receipts = append(receipts, &lacunav1.Receipt{Duplicate: l.byID[f.Id] != nil, Salt: []byte{1}})
		if l.byID[f.Id] == nil {
			l.byID[f.Id] = proto.CloneOf(f)
			l.facts = append(l.facts, l.byID[f.Id])
		}
	}
	return receipts, nil
}

func (l *memoryLedger) load(t *testing.T, o Options, paths ...string) (Result, error) {
	t.Helper()
	l.landed = false
	plan, err := check(t.Context(), paths, withDefaults(o))
	if err != nil {
		return Result{}, err
	}
	defer plan.Close()
	return plan.Append(t.Context(), l, quietly)
}

func (l *memoryLedger) mustLoad(t *testing.T, want Result, o Options, paths ...string) {
	t.Helper()
	if got, err := l.load(t, o, paths...); err != nil || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func quietly(int64) {}

func check(ctx context.Context, paths []string, o Options) (*Plan, error) {
	plan, err := NewPlan(paths, o)
	if err != nil {
		return nil, err
	}
	if err := plan.Check(ctx, quietly); err != nil {
		return nil, errors.Join(err, plan.Close())
	}
	return plan, nil
}

func withDefaults(o Options) Options {
	if o.Mapping.Stream+o.Mapping.StreamFrom == "" {
		o.Mapping.Stream = "s"
	}
	if o.Mapping.Type+o.Mapping.TypeFrom == "" {
		o.Mapping.Type = "t"
	}
	return o
}

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// factsOf imports text from a file with no extension.
func factsOf(t *testing.T, o Options, text string) []*lacunav1.NewFact {
	t.Helper()
	var l memoryLedger
	if _, err := l.load(t, o, write(t, "rows", text)); err != nil {
		t.Fatal(err)
	}
	return l.facts
}

func payloads(facts []*lacunav1.NewFact) (all []string) {
	for _, f := range facts {
		all = append(all, string(f.Payload))
	}
	return all
}

// refused checks that nothing is appended, and that the error has each of
// wants and not the mark that tests put in content.
func refused(t *testing.T, o Options, text string, wants ...string) {
	t.Helper()
	var l memoryLedger
	_, err := l.load(t, o, write(t, "rows", text))
	mentions(t, err, wants...)
	if len(l.facts) > 0 || strings.Contains(err.Error(), "MARK") {
		t.Errorf("%d facts appended; error %q", len(l.facts), err)
	}
}

func mentions(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}

// numbered returns JSON Lines of about 200 bytes a row, with n from 1.
func numbered(rows int) string {
	var b strings.Builder
	for n := 1; n <= rows; n++ {
		fmt.Fprintf(&b, "{\"n\":%d,\"text\":\"MARK%0180d\"}\n", n, n)
	}
	return b.String()
}
