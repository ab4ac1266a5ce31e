package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// A survivor may have lagged, or be an old copy. This file asks the stores and the deletion ledger what came later.

// unread fails unless the operator has agreed to do without what a store or the deletion ledger knows.
func (s *survival) unread(err error) error {
	if err == nil {
		return nil
	}
	if !s.allowUnread {
		return fmt.Errorf("%w; so the restore may undo erasures, and nothing was restored; "+
			"--allow-old-keys goes on without that, and you must then order those erasures again", err)
	}
	s.Unread = append(s.Unread, err)
	return nil
}

// readStores reads the stores in force, and the configured one, which the member may never have heard of.
func (s *survival) readStores(ctx context.Context) error {
	var stores []snapstore.Store
	for _, r := range s.records {
		stores = snapstore.StoresAfter(stores, r.Entry)
	}
	if s.Store.Keys != "" && !slices.ContainsFunc(stores, func(known snapstore.Store) bool { return known.Keys == s.Store.Keys }) {
		stores = append(stores, s.Store)
	}
	for _, store := range snapstore.InForce(stores) {
		if err := s.readStore(ctx, store); err != nil {
			if err := s.unread(fmt.Errorf("the snapshot store %s cannot be read: %w", store.Keys, err)); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (s *survival) readStore(ctx context.Context, store snapstore.Store) error {
	keys, err := snapstore.OpenHalf(s.Access, store.Keys, snapstore.KeysHalf)
	if err != nil {
		return err
	}
	data, err := snapstore.OpenHalf(s.Access, store.Data, snapstore.DataHalf)
	if err != nil {
		return err
	}
	manifests, err := snapstore.ReadKeysManifests(ctx, keys, s.heading.Ledger)
	if err != nil {
		return err
	}
	if len(manifests) == 0 && store.Seq != 0 {
		return errors.New("its keys half is not there")
	}
	secrets := &snapstore.SecretReader{Keys: keys, Identities: s.Identities}
	for _, m := range manifests {
		secrets.Encrypted = secrets.Encrypted || len(m.Recipients) > 0
		if known := s.lists[m.Key()]; known != nil && known.Head.Size >= m.Head.Size {
			continue
		}
		l, err := readList(ctx, keys, m)
		if err != nil {
			return err
		}
		s.lists[m.Key()] = l
	}
	s.secrets = append(s.secrets, secrets)
	s.dataHalves = append(s.dataHalves, data)
	return nil
}

// allLists puts first a list of the member's own records, which goes on with those that only a store has.
func (s *survival) allLists() []*list {
	size := s.heading.Head.Size
	own := &list{KeysManifest: &snapstore.KeysManifest{Heading: s.heading, Covered: size, Listed: size}, records: s.records}
	if stored := s.lists[s.heading.Key()]; stored != nil && stored.Head.Size > size {
		own.Heading = stored.Heading
		own.Covered = max(size, stored.Covered)
		own.records = append(own.records, slices.DeleteFunc(stored.records, func(r listed) bool { return r.Seq < size })...)
	}
	delete(s.lists, s.heading.Key())
	others := slices.SortedFunc(maps.Values(s.lists), func(a, b *list) int { return snapstore.CompareEras(&a.Heading, &b.Heading) })
	return append([]*list{own}, others...)
}

// checkDeletions fails if the restored ledger has something that the deletion ledger calls removed. A line does not say enough to repeat its erasure.
func (s *survival) checkDeletions(target *ledger.Restorer, l *state.State) error {
	if s.DeletionLedger == "" {
		return nil
	}
	const shown = 100
	past := l.Past()
	var back []deletionledger.Removal
	count := 0
	for r, err := range deletionledger.Read(s.DeletionLedger) {
		if err != nil {
			return s.unread(fmt.Errorf("the deletion ledger cannot be read: %w", err))
		}
		// A line that cannot be read was torn by a crash, and is written again before its erasure completes.
		if r.Line.Event != deletionledger.Removed || r.Line.Origin != s.heading.Head.Origin || !s.isBack(r.Line.Removal, target, past) {
			continue
		}
		count++
		if count <= shown {
			back = append(back, r.Line.Removal)
		}
	}
	if past.Err() != nil || count == 0 {
		return past.Err()
	}
	return s.unread(fmt.Errorf("the deletion ledger has %d removals that neither this member nor a store knows of: %v", count, back))
}

func (s *survival) isBack(r deletionledger.Removal, target *ledger.Restorer, past *state.Past) bool {
	seq := max(r.Fact, r.Part, r.Record)
	switch {
	case seq == 0:
		return target.Blobs().HasSecret(max(r.Name, r.Stream, r.Blob))
	case seq >= s.heading.Head.Size || past.IsErased(seq):
		return false
	case r.Part == 0:
		return true
	}
	footprint, _ := past.Footprint(seq) // past keeps a failure
	return !slices.ContainsFunc(footprint.Parts, func(part chain.PartFootprint) bool { return past.Shredded(part.Blob) })
}
