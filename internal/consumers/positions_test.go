package consumers_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (s *site) save() {
	s.t.Helper()
	if err := s.Save(ctx); err != nil {
		s.t.Fatal(err)
	}
}

func TestAPositionThatFallsBackGetsOnlyMarkersForWhatWasErased(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	fact := s.append("loan", "Ada Byron")
	must(s.ack("c", fact, 0))
	seq := s.erase(&target{Facts: []uint64{fact}})
	s.reload()
	if again := s.drain("c")[0]; again.GetSeq() != fact || again.GetErased() == nil || again.GetPayload().Data != nil {
		t.Errorf("sent again: %v", again)
	}
	must(s.ack("c", seq, 0))
	s.reload()
	s.wantSent("c")
	s.wantUnconfirmed(seq)
}

func TestADamagedFileNeverMovesAPositionOn(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	first, second := s.append("loan"), s.append("loan")
	must(s.ack("c", first, 0))
	s.save()
	s.reload()
	s.wantSent("c", second)
	sound := must(os.ReadFile(s.options.Path))
	for i := range sound {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 4
		for _, damaged := range [][]byte{flipped, sound[:i]} {
			if err := os.WriteFile(s.options.Path, damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			s.reload()
			s.wantSent("c", first, second)
		}
	}
}

func TestTheFileOfAnotherLedgerIsIgnored(t *testing.T) {
	other := newSite(t)
	other.create("c", nil)
	must(other.ack("c", other.append("loan"), 0))
	other.save()
	s := newSite(t)
	s.options.Path = other.options.Path
	s.create("c", nil)
	fact := s.append("loan")
	s.reload()
	s.wantSent("c", fact)
}

// Each step of a save fails in turn, and then the power does. A save that is tried again, or that has succeeded, is durable.
func TestASaveThatFailsLeavesTheOldPositionOrTheNew(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	first, second := s.append("loan"), s.append("loan")
	for step, failed := 0, true; failed; step++ {
		for seed := range uint64(8) {
			dir := t.TempDir()
			disk := faultdisk.New(dir)
			s.options.Path = filepath.Join(dir, "positions")
			s.options.Disk = disk.Disk()
			s.reload()
			must(s.ack("c", first, 0))
			s.save()

			must(s.ack("c", second, 0))
			ops := 0
			disk.Decide(func(durable.Op) (fault faultdisk.Fault) {
				ops++
				if ops == step+1 {
					fault = faultdisk.Fault{Err: syscall.EIO, Landed: seed >= 4}
				}
				return fault
			})
			failed = s.Save(ctx) != nil
			retried := seed%2 == 0
			if retried {
				s.save()
			}
			if err := disk.PowerCut(rand.New(rand.NewPCG(seed, 0))); err != nil {
				t.Fatal(err)
			}
			s.reload()
			position := s.listed("c").GetPosition()
			if position != second+1 && (position != first+1 || retried || !failed) {
				t.Fatalf("step %d, seed %d: the position is %d", step, seed, position)
			}
		}
	}
}

func TestAPositionThatWasMovedBackNeverMovesOnByItself(t *testing.T) {
	s := newSite(t)
	s.create("c", &filter{Stream: "loan"})
	first, second := s.append("loan"), s.append("loan")
	erasure := s.erase(&target{Facts: []uint64{first}})
	must(s.ack("c", s.append("other"), 0))
	readFrom := func(from uint64) (*follower, *response) {
		f := s.follow(&lacunav1.ReadConsumerRequest{Name: "c", From: &from})
		return f, <-f.responses
	}

	// A copy that lacks nothing, or a reader that handles nothing, moves nothing.
	size := s.l.Size()
	f, got := readFrom(erasure + 1)
	must(s.ack("c", got.GetThrough(), got.GetReader()))
	f.hangUp()
	f, got = readFrom(0)
	if len(got.GetEntries()) != 3 {
		t.Fatalf("an empty copy is sent %v", got)
	}
	if _, err := s.ack("c", 0, got.GetReader()); err != nil {
		t.Fatal(err)
	}
	f.hangUp()
	s.wantSent("c")
	if err := s.Save(ctx); err != nil || s.l.Size() != size {
		t.Fatalf("%d entries were added, and the save gave %v", s.l.Size()-size, err)
	}

	f, got = readFrom(0)
	must(s.ack("c", first, got.GetReader()))
	must(s.ack("c", first, got.GetReader())) // it still has the consumer
	f.hangUp()
	s.wantSent("c", second, erasure)
	s.reload()
	s.wantSent("c", second, erasure)
	if err := os.Remove(s.options.Path); err != nil {
		t.Fatal(err)
	}
	s.reload()
	s.wantSent("c", second, erasure)
	s.wantUnconfirmed(erasure)
}

type sharedFile struct{ content []byte }

func (f *sharedFile) Read() ([]byte, error) {
	if f.content == nil {
		return nil, os.ErrNotExist
	}
	return f.content, nil
}

func (f *sharedFile) Write(content []byte) error {
	f.content = content
	return nil
}

func TestALeaderWhoseClockIsBehindGivesNoSmallerNumberToAReader(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	s.append("loan")
	ahead := uint64(time.Now().Add(time.Hour).UnixMicro())
	s.options.Shared = &sharedFile{must(consumers.RestoredFile(fmt.Appendf(nil, `{"last_reader": %d}`, ahead), s.l.Origin()))}
	last := ahead
	for range 2 {
		s.reload()
		f := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
		number := (<-f.responses).GetReader()
		if number <= last {
			t.Errorf("reader %d follows reader %d", number, last)
		}
		last = number
		f.hangUp()
		if err := <-f.ended; !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
}
