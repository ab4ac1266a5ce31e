// Package state is what a tenant's committed entries add up to: the chain, its
// index, the holds, rules and credentials in force, the names, and which content
// can still be read.
//
// Only [State.Apply] adds to it. Live appends, recovery and restores all go through
// that function, so nothing is visible before it is committed. Load, LoadNames and
// HideShredded bring back after a start what earlier calls of Apply had put in memory.
package state

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// State is safe for any number of readers, beside one goroutine that calls Apply and one that calls Flush.
type State struct {
	*committed.Chain
	index *index.Index
	terms terms.Seed
	blobs *blobstore.Store
	clock func() time.Time

	standing   *chain.Standing
	lineage    Lineage
	recordedAt atomic.Int64
	// lastShredding is the seq of the last erasure or expiry entry, or 0.
	lastShredding atomic.Uint64
	// onCredentials is told when they change.
	onCredentials atomic.Pointer[func([]*chain.Entry)]

	names       nameCache
	textStreams textStreams
	markers     Cache[chain.Seq, *Marker]  // by erasure entry
	listings    Cache[chain.Seq, *listing] // likewise
	validities  Cache[chain.Seq, Interval] // by the first seq of a block
}

// standingKinds are the records that stay in force until another ends them.
var standingKinds = []chain.Kind{
	chain.KindOpening, chain.KindRestoration, chain.KindHold, chain.KindRelease, chain.KindRetention, chain.KindCredential, chain.KindRevocation,
	chain.KindUpgrade, chain.KindExtension, chain.KindRepeal, chain.KindRequest, chain.KindConsumer, chain.KindDismissal,
}

// Load returns the state of the entries in bbolt, and indexes those that the index
// lacks. The caller then applies the groups that only the log has, and calls LoadNames.
func Load(entries *committed.Chain, postings *index.Index, blobs *blobstore.Store, clock func() time.Time) (*State, error) {
	s := &State{Chain: entries, index: postings, terms: terms.SeedOf(entries.ID()), blobs: blobs, clock: clock, standing: chain.NewStanding()}
	s.names.refs.Limit = maxCachedNames
	s.names.streams.Limit = maxCachedNames
	s.names.texts.Limit = maxCachedNames
	s.names.streamTexts.Limit = maxCachedNames
	s.validities.Limit = maxBlocks
	s.markers.Limit = maxMarkers
	s.listings.Limit = maxListings
	if s.Size() == 0 {
		return s, s.index.Tidy()
	}
	if err := s.catchUpIndex(); err != nil {
		return nil, fmt.Errorf("index the ledger: %w", err)
	}
	return s, s.loadRecords()
}

func (s *State) catchUpIndex() error {
	if err := s.index.Tidy(); err != nil {
		return err
	}
	var postings []index.Posting
	for e, err := range s.Entries(context.Background(), s.index.Next(), s.Size()) {
		if err != nil {
			return err
		}
		postings = s.terms.AppendPostings(postings[:0], e)
		s.index.Add(postings, e.Seq+1)
		if e.Seq%1024 == 0 {
			s.index.Freeze(false)
			if _, err := s.index.Persist(); err != nil && !durable.IsFull(err) {
				return err
			}
		}
	}
	return nil
}

// loadRecords finds through the index the few records that still count.
func (s *State) loadRecords() error {
	past := s.Past()
	for e, err := range s.RecordsOf(context.Background(), standingKinds, 0, s.Size()) {
		if err != nil {
			return err
		}
		if _, decided := past.DecisionOn(e.Seq); !decided {
			s.applyRecord(e)
		}
	}
	for seq := range past.Erasures(false) {
		if _, complete := s.CompletionOf(seq); complete {
			continue
		}
		e, err := s.Entry(seq)
		if err != nil {
			return err
		}
		s.applyRecord(e)
	}
	lastShredding, _ := past.last(terms.Shreddings)
	s.lastShredding.Store(uint64(lastShredding))
	last, err := s.Entry(s.Size() - 1)
	if err != nil {
		return err
	}
	s.recordedAt.Store(last.RecordedAt)
	return nil
}

// Flush moves a head's tail to the packs and to bbolt, with the checkpoint of that head.
// A crash at any step leaves the log to repeat it from.
func (s *State) Flush(head *committed.Head, checkpoint []byte) error {
	// Blobs go first, so that bbolt never holds an entry whose content only the log has.
	if err := s.blobs.Flush(); err != nil {
		return err
	}
	return s.Chain.Flush(head, checkpoint)
}

// Rest gives back the memory that a busy spell needed. No Apply may be under way.
func (s *State) Rest() {
	s.names.forget()
	s.listings.forget()
	s.blobs.Rest()
	s.index.Freeze(true)
}

// Standing returns the holds, rules, credentials and erasures that are in force.
func (s *State) Standing() *chain.Standing { return s.standing }

// WatchCredentials calls changed with the credentials in force: now, and whenever
// Apply changes them. It is called once, before the ledger takes any credential or revocation.
func (s *State) WatchCredentials(changed func([]*chain.Entry)) {
	s.onCredentials.Store(&changed)
	changed(s.standing.Credentials())
}

// Clock returns the time of day. It is behind Now after the clock has been set
// back, and is the one to go by for anything that must not end early or wait for ever.
func (s *State) Clock() time.Time { return s.clock().UTC() }

// Now returns the time that an entry would be recorded at, which never decreases along the chain.
func (s *State) Now() time.Time {
	return time.Unix(0, max(s.clock().UnixNano(), s.recordedAt.Load())).UTC()
}

// ClockLead returns how far the last entry's recorded time is ahead of the clock, or 0.
func (s *State) ClockLead() time.Duration {
	return max(0, time.Unix(0, s.recordedAt.Load()).Sub(s.clock()))
}

// ShreddedSince reports whether an erasure or an expiry has come since the ledger had a size.
func (s *State) ShreddedSince(size chain.Seq) bool {
	last := chain.Seq(s.lastShredding.Load())
	return last != 0 && last >= size
}
