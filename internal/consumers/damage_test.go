package consumers_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// damage changes an entry's recorded time on disk.
func (s *site) damage(seq uint64) {
	for range 20 { // a ledger whose last entries are damaged does not open
		s.append("padding")
	}
	sound := bytes.Clone(must(s.l.Stored(chain.Seq(seq))).Encoded)
	s.close()
	s.damaged = true
	path := filepath.Join(s.ledger.Dir, "chain.db")
	flipped := bytes.Clone(sound)
	flipped[41] ^= 1
	if err := os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), sound, flipped), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.open()
}

func TestADamagedConfirmationCountsForNothingUntilItIsMadeAgain(t *testing.T) {
	s := newSite(t)
	s.create("c", &filter{Stream: "loan"})
	seq := s.erase(&target{Facts: []uint64{s.append("loan")}})
	must(s.ack("c", seq, 0))
	s.damage(uint64(s.l.Size() - 1))
	if _, err := s.eraser.Erasure(ctx, chain.Seq(seq)); !errors.Is(err, fault.ErrDamaged) || s.listed("c").GetUnconfirmed() != 1 {
		t.Errorf("the erasure: %v; the consumer: %v", err, s.listed("c"))
	}
	must(s.ack("c", seq, 0))
	s.wantUnconfirmed(seq)
}

func TestNoReaderIsSentPastADamagedErasure(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	seq := s.erase(&target{Facts: []uint64{s.append("loan")}})
	s.damage(seq)
	err := s.Read(ctx, service, &lacunav1.ReadConsumerRequest{Name: "c", UntilCaughtUp: true}, consumers.Stream{Send: func(r *response) error {
		if r.GetThrough() >= seq {
			t.Errorf("it may acknowledge %d", r.GetThrough())
		}
		return nil
	}})
	if !errors.Is(err, fault.ErrDamaged) || s.listed("c").GetOldestUnconfirmed() != seq {
		t.Errorf("the read: %v; the consumer: %v", err, s.listed("c"))
	}
}

func TestADamagedCompletionLosesNoConsumer(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	seq := s.erase(&target{Facts: []uint64{s.append("loan")}})
	s.damage(seq + 1)
	if got := s.listed("c").GetOldestUnconfirmed(); got != seq {
		t.Errorf("the oldest unconfirmed erasure is %d, want %d", got, seq)
	}
}

func TestFiltersOnWhatRelease01Stored(t *testing.T) {
	s := newSite(t)
	s.close()
	s.ledger = must(ledgertest.UnpackKilled(durable.Disk{}, t.TempDir()))
	s.open()
	filters := map[string]*filter{"stream": {Stream: "loan-4"}, "subject": {Subject: "Zoë Müller"}, "held": {Stream: "loan-to-come"}}
	for range 2 {
		for name, f := range filters {
			s.create(name, f)
		}
	}
	if _, err := s.Create(ctx, service, &lacunav1.CreateConsumerRequest{Name: "stream", Filter: &filter{Stream: "loan-3"}}); err == nil {
		t.Error("another stream passed for the same")
	}
	s.wantSent("subject", 1, 4)
	s.wantSent("held", s.append("loan-to-come"))
	seq := s.erase(&target{Facts: []uint64{7}})
	s.wantSent("stream", 7, 15, seq)
	s.wantUnconfirmed(seq, "stream")
}
