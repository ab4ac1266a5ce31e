package ledger_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// flipInEntry changes one bit of an entry, wherever chain.db has a copy of it.
func flipInEntry(t *testing.T, o ledger.Options, sound, entry []byte, offset int) {
	t.Helper()
	flipped := slices.Clone(entry)
	flipped[offset] ^= 1
	if err := os.WriteFile(filepath.Join(o.Dir, "chain.db"), bytes.ReplaceAll(sound, entry, flipped), 0o600); err != nil {
		t.Fatal(err)
	}
}

func catchUp(l *ledger.Ledger, req *lacunav1.SubscribeRequest) (entries []*lacunav1.Entry, _ error) {
	err := l.Subscribe(ctx, req, func(page *lacunav1.SubscribeResponse) error {
		entries = append(entries, page.GetEntries()...)
		if page.GetCaughtUp() {
			return io.EOF
		}
		return nil
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}

func TestWhicheverByteOfAnEntryIsDamagedItAloneIsShownAsDamaged(t *testing.T) {
	const victim = 21
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	for i := range 50 {
		ledgertest.Append(t, l, with(fact(fmt.Sprint("s", i%2), "x", "Ada"), func(f *lacunav1.NewFact) { f.EngineCommit = "abcdef" }))
	}
	want := read(t, l, &lacunav1.ReadRequest{Payloads: true})
	entry := slices.Clone(must(l.Stored(victim)).Encoded)
	key := l.Key()
	ledgertest.Close(t, l)
	sound := must(os.ReadFile(filepath.Join(o.Dir, "chain.db")))

	for offset := 0; offset < len(entry); offset += 3 {
		flipInEntry(t, o, sound, entry, offset)
		l := must(ledger.Open(o))
		backwards := read(t, l, &lacunav1.ReadRequest{Payloads: true, Reverse: true})
		slices.Reverse(backwards)
		var single []*lacunav1.Entry
		for _, e := range want {
			single = append(single, must(l.Get(chain.Seq(e.GetSeq()), query.Include{Payload: true})))
		}
		for route, got := range map[string][]*lacunav1.Entry{
			"read":      read(t, l, &lacunav1.ReadRequest{Payloads: true}),
			"subject":   read(t, l, &lacunav1.ReadRequest{Payloads: true, Filter: &lacunav1.Filter{Subject: "Ada"}}),
			"subscribe": must(catchUp(l, &lacunav1.SubscribeRequest{Payloads: true})),
			"reverse":   backwards,
			"get":       single,
		} {
			right := func(got, want *lacunav1.Entry) bool {
				if want.GetSeq() == victim {
					return got.GetSeq() == victim && got.GetDamaged() && got.GetPayload().GetDamaged() && got.GetStream() == ""
				}
				return proto.Equal(got, want)
			}
			if !slices.EqualFunc(got, want, right) {
				t.Fatalf("byte %d: %s gave %v", offset, route, got)
			}
		}
		if other := read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: "s1"}}); slices.Contains(seqsOf(other), victim) {
			t.Errorf("byte %d: the damaged entry is in another stream", offset)
		}
		if offset%30 == 0 {
			wantSoundProofsOrDamage(t, l, key)
		}
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func wantSoundProofsOrDamage(t *testing.T, l *ledger.Ledger, key string) {
	t.Helper()
	for seq := range l.Size() {
		proof, err := l.Prove(nil, seq)
		if err == nil {
			_, err = proof.Check([]string{key})
		} else if seq/16 == 1 && errors.Is(err, fault.ErrDamaged) {
			continue // its path needs the damaged leaf
		}
		if err != nil {
			t.Fatalf("the proof of entry %d: %v", seq, err)
		}
	}
}

func TestNoConsistencyProofRestsOnDamage(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	roots := []tlog.Hash{{}}
	for range 40 {
		roots = append(roots, must(tlog.TreeHash(int64(l.Size()), l)))
		ledgertest.Append(t, l, fact("s", "x"))
	}
	entry := slices.Clone(must(l.Stored(5)).Encoded)
	ledgertest.Close(t, l)
	flipInEntry(t, o, must(os.ReadFile(filepath.Join(o.Dir, "chain.db"))), entry, len(entry)-1)
	l = must(ledger.Open(o))
	defer l.Close()
	for size := 1; size < len(roots); size++ {
		for old := 1; old <= size; old++ {
			proof, err := l.ProveConsistency(chain.Seq(old), chain.Seq(size))
			if err == nil {
				err = tlog.CheckTree(proof, int64(size), roots[size], int64(old), roots[old])
			}
			if err != nil && (old >= 16 || !errors.Is(err, fault.ErrDamaged)) {
				t.Fatalf("from %d to %d: %v", old, size, err)
			}
		}
	}
}

func TestNothingIsLinkedOntoADamagedLastEntry(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	for l.Size() < 32 { // a size at which the stored tree covers every entry
		ledgertest.Append(t, l, fact("s", "x"))
	}
	entry := slices.Clone(must(l.Stored(31)).Encoded)
	ledgertest.Close(t, l)
	flipInEntry(t, o, must(os.ReadFile(filepath.Join(o.Dir, "chain.db"))), entry, len(entry)-1)
	if _, err := ledger.Open(o); !errors.Is(err, fault.ErrDamaged) {
		t.Errorf("opening gave %v", err)
	}
}

func TestASubscriberStopsAtAnErasureThatCannotBeRead(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	ledgertest.Append(t, l, fact("s", "x"), fact("s", "x"))
	entry := slices.Clone(must(l.Stored(erase(t, l, 1))).Encoded)
	erase(t, l, 2)
	for range 40 {
		ledgertest.Append(t, l, fact("s", "x"))
	}
	ledgertest.Close(t, l)
	flipInEntry(t, o, must(os.ReadFile(filepath.Join(o.Dir, "chain.db"))), entry, len(entry)-1)
	l = must(ledger.Open(o))
	defer l.Close()
	for _, filter := range []*lacunav1.Filter{nil, {All: true}, {Stream: "s"}} {
		if _, err := catchUp(l, &lacunav1.SubscribeRequest{Filter: filter, From: 3}); !errors.Is(err, fault.ErrDamaged) {
			t.Errorf("%v: %v", filter, err)
		}
	}
}
