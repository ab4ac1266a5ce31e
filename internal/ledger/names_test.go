package ledger_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestANameIsLookedUpByItsSpelling(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	forms := []string{"Zoë Müller", "Zoe\u0308 Mu\u0308ller", "Zoë\u00a0Müller", "Zoë Müller "}
	for _, name := range append(forms, "ZOË MÜLLER", "zoë müller", "Zoe Muller") {
		ledgertest.Append(t, l, fact("s", "x", name))
	}
	for _, l := range []*ledger.Ledger{l, ledgertest.Open(t, copyOf(t, o))} {
		for _, name := range append(forms, " Zoë  Müller") {
			var sent, others []string
			err := l.Read(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: name}}, func(page *lacunav1.ReadResponse) error {
				for _, e := range page.GetEntries() {
					sent = append(sent, e.GetSubjects()[0].GetName())
				}
				others = append(others, page.GetOtherSpellings()...)
				return nil
			})
			if err != nil || !slices.Equal(sent, forms) || !slices.Equal(others, []string{"ZOË MÜLLER", "zoë müller"}) {
				t.Errorf("%q finds %q and offers %q: %v", name, sent, others, err)
			}
		}
	}
}

// caseOf returns one of the ways to write a name in two letter cases.
func caseOf(name string, n int) string {
	letters := []byte(name)
	for i := range letters {
		if n>>i&1 == 1 {
			letters[i] -= 'a' - 'A'
		}
	}
	return string(letters)
}

func TestAHoldCoversEveryCaseWhicheverComesFirst(t *testing.T) {
	const name = "wolfeschlegel"
	l := ledgertest.New(t)
	var before []*lacunav1.NewFact
	for n := range 1200 { // more than one entry lists
		before = append(before, fact("s", "x", caseOf(name, n)))
	}
	ledgertest.Append(t, l, before...)
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for n := range 25 {
				must(l.Append(ctx, tester, facts(fact("s", "x", caseOf(name, 2000+w/2*25+n)))))
			}
		})
	}
	holds := []*chain.Entry{
		must(l.Hold(ctx, tester, records.Hold{Subjects: []string{"Bob", caseOf(name, 4000)}})),
		must(l.Hold(ctx, tester, records.Hold{Subjects: []string{caseOf(name, 4001) + " "}})),
	}
	writers.Wait()
	ledgertest.Append(t, l, fact("s", "x", caseOf(name, 4002)))
	for e, err := range l.Scan(ctx, state.Selection{To: l.Size()}) {
		if blockers := l.Standing().Blockers(must(e, err).Footprint(), 0, nil); len(blockers) != len(holds) {
			t.Fatalf("fact %d is under %d holds", e.Seq, len(blockers))
		}
	}
	for _, hold := range holds {
		release := &entryv1.Record_Release{Release: &entryv1.Release{Hold: uint64(hold.Seq)}}
		must(l.Record(ctx, tester, records.Draft{Record: &entryv1.Record{Kind: release}}))
	}
	erase(t, l, 1, 1200, l.Size()-3)
}

// shredStreamName takes the name of a fact's stream, and leaves its facts.
func shredStreamName(t *testing.T, l *ledger.Ledger, seq chain.Seq) error {
	t.Helper()
	name := must(l.Entry(seq)).Fact.StreamName
	erasure := &entryv1.Erasure{Target: entryv1.Target_TARGET_SUBJECT, DecidedBy: tester.Proto(), Named: []*entryv1.BlobRef{name.Proto()}}
	by, err := l.Order(ctx, tester, records.Order{Erasure: erasure, Basis: l.Past()})
	if err == nil {
		complete(t, l, by)
	}
	return err
}

func TestAStreamsNameOutlivesItsFactsUntilItIsShredded(t *testing.T) {
	const stream = "user/eve@example.org"
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	first := with(fact(stream, "1"), func(f *lacunav1.NewFact) { f.Id = "first" })
	ledgertest.Append(t, l, first, fact(stream, "2"))
	flush(t, l)
	for path, content := range contents(o.Dir, o.KeysDir) {
		if strings.Contains(content, stream) {
			t.Errorf("%s holds the stream's name", path)
		}
	}
	byStream := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: stream}}
	erase(t, l, 1)
	if got := read(t, l, byStream); len(got) != 2 || got[0].GetStream() != stream || got[0].GetErased() == nil {
		t.Errorf("after an erasure the stream reads %v", got)
	}
	elsewhere := with(proto.CloneOf(first), func(f *lacunav1.NewFact) { f.Stream = "other" })
	if _, err := l.Append(ctx, tester, facts(elsewhere)); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("its id in another stream: %v", err)
	}

	if err := shredStreamName(t, l, 2); err != nil {
		t.Fatal(err)
	}
	if e := must(l.Get(2, everything)); e.GetStream() != "" || e.GetStreamName().GetErased() == nil || string(e.GetPayload().GetData()) != "2" {
		t.Errorf("without its stream's name a fact reads %v", e)
	}
	if !must(l.Append(ctx, tester, facts(first)))[0].GetDuplicate() || len(must(l.FindStream(stream)).IDs()) > 0 {
		t.Error("a retry was not recognised, or made the name again")
	}
	anew := with(fact(stream, "3"), func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(0)) })
	if seqs := ledgertest.Append(t, l, anew); !slices.Equal(seqsOf(read(t, l, byStream)), seqs) {
		t.Error("the text selects more than its new stream")
	}
}

func TestAHoldKeepsAStreamsName(t *testing.T) {
	l := ledgertest.New(t)
	must(l.Hold(ctx, tester, records.Hold{Streams: []string{"a", "b"}}))
	for _, seq := range ledgertest.Append(t, l, fact("a", "x"), fact("b", "x")) {
		_, whole := l.Order(ctx, tester, plan(l, seq))
		for _, err := range []error{whole, shredStreamName(t, l, seq)} {
			if broken, ok := errors.AsType[*chain.RuleError](err); !ok || broken.Rule != chain.RuleHold {
				t.Errorf("fact %d: %v", seq, err)
			}
		}
	}
}

func TestRacingWritersBeginAStreamOnce(t *testing.T) {
	l := ledgertest.New(t)
	var writers sync.WaitGroup
	var won atomic.Int64
	for range 8 {
		writers.Go(func() {
			for i := range 50 {
				f := with(fact(fmt.Sprint("s", i), "x"), func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(0)) })
				if _, err := l.Append(ctx, tester, facts(f)); err == nil {
					won.Add(1)
				}
			}
		})
	}
	writers.Wait()
	if names := maps.Collect(l.StreamNames()); won.Load() != 50 || len(names) != 50 {
		t.Errorf("%d facts began %d streams", won.Load(), len(names))
	}
}

func TestASubscriberByStreamMissesNoErasureOnceTheNameIsShredded(t *testing.T) {
	l := ledgertest.New(t)
	seqs := ledgertest.Append(t, l, fact("hers", "1"), fact("hers", "2"))
	number := uint64(must(l.Entry(seqs[0])).Fact.StreamName.Number)
	beforeAll := l.Size()
	erase(t, l, seqs[0])
	if err := shredStreamName(t, l, seqs[1]); err != nil {
		t.Fatal(err)
	}
	afterName := l.Size()
	erase(t, l, seqs[1])
	for _, c := range []struct {
		from    chain.Seq
		numbers []uint64
		want    []chain.Seq
	}{{beforeAll, nil, seqs}, {afterName, []uint64{number}, seqs[1:]}} {
		var erased []chain.Seq
		req := &lacunav1.SubscribeRequest{From: uint64(c.from), Filter: &lacunav1.Filter{Stream: "hers"}, SubjectNumbers: c.numbers}
		for _, e := range must(catchUp(l, req)) {
			for _, listed := range e.GetRecord().GetErasure().GetEntries() {
				erased = append(erased, chain.Seq(listed.GetSeq()))
			}
		}
		if !slices.Equal(erased, c.want) {
			t.Errorf("from %d it learns of %v", c.from, erased)
		}
	}
}

func TestAStreamWhoseNameIsDamagedNeverBeginsAgain(t *testing.T) {
	for _, secretToo := range []bool{false, true} {
		o := ledgertest.Options(t)
		l := must(ledger.Open(o))
		ledgertest.Append(t, l, fact("hurt", "x"))
		name := must(l.Entry(1)).Fact.StreamName
		ledgertest.Close(t, l)
		flipByte(t, filepath.Join(o.Dir, "blobs", "00000002.pack"), 20)
		if secretToo {
			flipByte(t, must(filepath.Glob(filepath.Join(o.KeysDir, "keyring.*")))[0], 32*int(name.Number))
		}

		l = must(ledger.Open(o))
		if e := must(l.Get(1, everything)); !e.GetStreamName().GetDamaged() || string(e.GetPayload().GetData()) != "x" {
			t.Errorf("it reads %v", e)
		}
		receipts, err := l.Append(ctx, tester, facts(fact("hurt", "y")))
		readErr := l.Read(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: "hurt"}}, func(*lacunav1.ReadResponse) error { return nil })
		if secretToo && (!errors.Is(err, fault.ErrDamaged) || !errors.Is(readErr, fault.ErrDamaged)) {
			t.Errorf("with the secret damaged, an append gives %v and a read %v", err, readErr)
		}
		if !secretToo && (err != nil || readErr != nil || receipts[0].GetRevision() != 2) {
			t.Errorf("with the secret sound, an append gives %v, %v and a read %v", receipts, err, readErr)
		}
		if secretToo {
			erase(t, l, 1)
			ledgertest.Append(t, l, fact("new", "x"))
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	}
}

func flipByte(t *testing.T, path string, at int) {
	t.Helper()
	content := must(os.ReadFile(path))
	content[at] ^= 1
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
