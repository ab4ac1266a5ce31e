package sequencer_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func emptyState(t *testing.T) *state.State {
	dir, disk := t.TempDir(), durable.Disk{}
	path := filepath.Join(dir, "chain.db")
	o := blobstore.Options{Dir: filepath.Join(dir, "blobs"), KeysDir: filepath.Join(dir, "keys"), Position: func() uint64 { return 0 }}
	if err := errors.Join(chaindb.Create(disk, path, chaindb.Batch{}), blobstore.Create(o)); err != nil {
		t.Fatal(err)
	}
	db, stored, err := chaindb.Open(disk, path, false)
	if err != nil {
		t.Fatal(err)
	}
	entries := must(committed.Open(db, stored))
	postings := must(index.Open(disk, filepath.Join(dir, "index"), stored.Ledger, 0))
	blobs := must(blobstore.Open(o))
	t.Cleanup(func() {
		if err := errors.Join(db.Close(), postings.Close(), blobs.Close()); err != nil {
			t.Error(err)
		}
	})
	return must(state.Load(entries, postings, blobs, time.Now))
}

// A memoryLog keeps what it commits, and fails while failure is set.
type memoryLog struct {
	groups  []state.Group
	failure error
}

func (*memoryLog) MakeRoom(int, bool) error { return nil }

func (l *memoryLog) Commit(g state.Group) (state.Group, error) {
	if l.failure == nil {
		l.groups = append(l.groups, g)
	}
	return g, l.failure
}

func record(r *entryv1.Record) *sequencer.Submission {
	return &sequencer.Submission{Alone: true, Link: func(o *sequencer.Overlay) error {
		_, err := o.Add(&chain.Entry{Principal: chain.Daemon, Record: r})
		return err
	}}
}

var errTaken = errors.New("the id is taken")

// facts links a fact of one stream for each id.
func facts(ids ...string) *sequencer.Submission {
	return &sequencer.Submission{Link: func(o *sequencer.Overlay) error {
		for _, id := range ids {
			if !o.TakeID(id) {
				return errTaken
			}
			fact := chain.Fact{ID: id, Stream: "s", Type: "t", Revision: o.Revision(chain.StreamID{Text: "s"}) + 1}
			if _, err := o.Add(&chain.Entry{Principal: chain.Daemon, Fact: fact}); err != nil {
				return err
			}
		}
		return nil
	}}
}

func hold() *sequencer.Submission {
	return record(&entryv1.Record{Kind: &entryv1.Record_Hold{Hold: &entryv1.Hold{Stream: "s"}}})
}

func open(t *testing.T) (*state.State, *memoryLog, *sequencer.Sequencer) {
	s, log := emptyState(t), new(memoryLog)
	seq := sequencer.New(s, log)
	seq.Submit(record(&entryv1.Record{Kind: &entryv1.Record_Opening{Opening: &entryv1.Opening{Key: "k"}}}))
	return s, log, seq
}

// wantFacts fails unless the state has exactly these facts, with revisions that count up.
func wantFacts(t *testing.T, s *state.State, ids ...string) {
	t.Helper()
	var got, want []string
	for e, err := range s.Scan(t.Context(), state.Selection{To: s.Size(), Streams: []chain.StreamID{{Text: "s"}}}) {
		got = append(got, fmt.Sprint(must(e, err).Fact.ID, e.Fact.Revision))
	}
	for i, id := range ids {
		want = append(want, fmt.Sprint(id, i+1))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the facts are %v, want %v", got, want)
	}
}

func TestARefusedSubmissionLeavesNoTraceInItsGroup(t *testing.T) {
	s, log, seq := open(t)
	refused := facts("b", "a")
	seq.Submit(facts("a"), refused, facts("b"))
	if !errors.Is(refused.Err, errTaken) || refused.Linked || len(log.groups) != 2 {
		t.Errorf("got %v, in %d groups", refused.Err, len(log.groups))
	}
	wantFacts(t, s, "a", "b")
}

func TestADroppedGroupLeavesNoTrace(t *testing.T) {
	s, log, seq := open(t)
	log.failure = sequencer.ErrDropped
	for _, dropped := range []*sequencer.Submission{facts("a", "b"), hold()} {
		seq.Submit(dropped)
		// It stays linked, since the next leader may commit it, and so its secrets must not be discarded.
		if !errors.Is(dropped.Err, fault.ErrUnavailable) || !dropped.Linked || seq.Failure() != nil {
			t.Errorf("got %v", dropped.Err)
		}
	}
	log.failure = nil
	seq.Submit(facts("b"))
	if len(s.Standing().Holds()) > 0 {
		t.Error("the hold is in force")
	}
	wantFacts(t, s, "b")
}

func TestAGroupInDoubtStaysHiddenAndGoesFirst(t *testing.T) {
	s, log, seq := open(t)
	log.failure = errors.New("the disk failed")
	doubtful, later := facts("a"), facts("b")
	seq.Submit(doubtful)
	seq.Submit(later)
	if !doubtful.Linked || later.Linked || later.Err == nil || seq.Retry() == nil || s.Past().WithID("a") != nil {
		t.Errorf("got %v and %v", doubtful.Err, later.Err)
	}
	log.failure = nil
	seq.Submit(facts("c"))
	wantFacts(t, s, "a", "c")
}

func TestAnotherStateThatAppliesTheLogIsTheSameAndCanLead(t *testing.T) {
	first, log, leader := open(t)
	leader.Submit(facts("a"))
	leader.Submit(hold())
	second := emptyState(t)
	for i, g := range log.groups {
		if i > 0 && !errors.Is(second.Apply(log.groups[i-1]), state.ErrNotNext) {
			t.Error("a group was applied twice")
		}
		if err := second.Apply(g); err != nil {
			t.Fatal(err)
		}
	}
	sequencer.New(second, log).Submit(facts("b"))
	if err := first.Apply(log.groups[len(log.groups)-1]); err != nil {
		t.Fatal(err)
	}
	leader.Submit(facts("c")) // its overlay has fallen behind
	if len(second.Standing().Holds()) != 1 || second.Key() != "k" {
		t.Error("the records are not in force")
	}
	wantFacts(t, first, "a", "b", "c")
	wantFacts(t, second, "a", "b")
}
