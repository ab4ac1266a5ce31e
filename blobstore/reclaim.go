package blobstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// A pack is rewritten once an eighth of it is dead, and that is worth a sync.
const (
	deadFraction = 8
	minDead      = 32 << 10
)

var errWrongLocation = fmt.Errorf("a record is not where the locations say, so %w", ErrMissing)

// Reclaim gives the room of shredded blobs back to the file system, by moving
// the live envelopes out of packs that are dead enough. A crash leaves an envelope
// in both packs, and its location says which copy counts.
//
// A pack stays if the disk has no room for its live envelopes. The packs with the
// least to move go first, so on a full disk each makes room for the next.
func (s *Store) Reclaim(ctx context.Context) (err error) {
	s.writing.Lock()
	usage := s.packs.usage
	ids := slices.SortedFunc(maps.Keys(usage), func(a, b packID) int {
		return cmp.Or(cmp.Compare(usage[a].live, usage[b].live), cmp.Compare(a, b))
	})
	s.writing.Unlock()
	for _, id := range ids {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err = errors.Join(err, s.reclaim(id, false))
	}
	return err
}

func (s *Store) reclaim(id packID, force bool) error {
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	p := s.packs
	u := p.usage[id]
	if _, away := p.away[id]; away || u == nil || !force && u.live > 0 && u.size-u.live < max(u.size/deadFraction, minDead) {
		return nil
	}
	if !force && u.live > 0 {
		if fits, err := p.hasRoomToMove(u.live); !fits {
			return err
		}
	}
	for _, w := range []*packWriter{&p.own, &p.shared} {
		if w.id == id {
			if err := w.close(); err != nil {
				return err
			}
		}
	}
	if err := p.withPack(id, func(pack []byte) error { return s.moveLive(id, pack) }); err != nil {
		return fmt.Errorf("reclaim %s: %w", p.path(id), err)
	}
	delete(p.usage, id)
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.closeFile(id), p.disk.Remove(p.path(id)))
}

// hasRoomToMove leaves a quarter of the free room to the erasures that come meanwhile.
func (p *packs) hasRoomToMove(size int64) (bool, error) {
	free, total, err := durable.Room(p.dir)
	if err != nil {
		return false, err
	}
	unknown := total == 0 // as some network file systems answer
	return unknown || uint64(size) <= free/4*3, nil
}

func (s *Store) moveLive(id packID, pack []byte) error {
	p := s.packs
	var live []envelope
	var liveBytes int64
	var doubtful []placement
	walked := 0
	for at, r := range walk(id, pack) {
		walked += len(r)
		current, located := p.locate(r.number())
		switch {
		case current == at:
			live = append(live, r)
			liveBytes += int64(len(r))
		case current.pack == id || !s.HasSecret(r.number()): // written twice after a failure, or dead
		case !located:
			return errWrongLocation
		default:
			// A copy elsewhere counts, but the sync of its location may have failed.
			if err := p.holds(r.number(), current); err != nil {
				return fmt.Errorf("blob %d: %w", r.number(), err)
			}
			doubtful = append(doubtful, placement{r.number(), current})
		}
	}
	if liveBytes != p.usage[id].live {
		return errWrongLocation
	}
	// What cannot be walked is mostly a write that a crash tore, but it may be envelopes behind a damaged header.
	if walked < len(pack) && s.anyBlobLacksLocation() {
		return errWrongLocation
	}
	w := &p.own
	if len(live) > 0 && live[0].flags().sharing() != chain.Own {
		w = &p.shared
	}
	placed, err := p.append(w, doubtful, live)
	return errors.Join(err, p.place(placed))
}

// anyBlobLacksLocation reports whether a blob has a secret, and no known place. It is called with writing held.
// It goes by the keyring's files, since a restore skips billions of numbers.
func (s *Store) anyBlobLacksLocation() bool {
	floor := s.keys.Floor()
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, slots := range s.keys.Ranges() {
		for number := slots.First; number < min(slots.End, floor); number++ {
			if _, located := s.packs.locate(number); !located && s.HasSecret(number) && s.staged[number] == nil {
				return true
			}
		}
	}
	return false
}

func (p *packs) withPack(id packID, use func(pack []byte) error) (err error) {
	f, err := p.disk.Open(p.path(id), true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return err
	}
	var pack durable.Mapping
	if size > 0 {
		pack, err = f.Map(int(size))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, pack.Close()) }()
	}
	return use(pack)
}

// walk yields a pack's envelopes up to its end, or to a torn or damaged header.
func walk(id packID, pack []byte) iter.Seq2[location, envelope] {
	return func(yield func(location, envelope) bool) {
		for offset := 0; ; {
			r, ok := nextEnvelope(pack[offset:])
			if !ok || !yield(location{id, uint32(offset), uint32(len(r)), r.flags()}, r) {
				return
			}
			offset += len(r)
		}
	}
}

// Relocate finds again, in the packs, the envelopes whose locations were lost or
// damaged, and returns how many it found. It does not search the tier.
func (s *Store) Relocate() (found int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	p := s.packs
	for _, id := range slices.Sorted(maps.Keys(p.usage)) {
		if _, away := p.away[id]; away {
			continue
		}
		lost := map[chain.BlobNumber]placement{}
		var sound []placement // written again, since an interrupted call may have left them only in the cache
		err := p.withPack(id, func(pack []byte) error {
			for at, r := range walk(id, pack) {
				if current, _ := p.locate(r.number()); current == at {
					sound = append(sound, placement{r.number(), at})
					continue
				} else if !s.HasSecret(r.number()) {
					continue
				}
				if _, err := s.open(r.number()); !IsLoss(err) {
					continue
				}
				if _, err := slices.Clone(r).open(s.keys.Secret(r.number())); err == nil {
					lost[r.number()] = placement{r.number(), at}
				}
			}
			return nil
		})
		if err := errors.Join(err, p.place(slices.AppendSeq(sound, maps.Values(lost)))); err != nil {
			return found, err
		}
		found += len(lost)
	}
	return found, nil
}
