package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/committed"
)

// A survey is what a new snapshot finds in the data half.
type survey struct {
	listing
	// trusted are the segments that it builds on unread. The suspect ones it reads first.
	trusted, suspect []span
}

// survey makes sure that the data half is there and holds this ledger's history, and gives the snapshot its turn.
func (c *creation) survey(ctx context.Context) (found survey, _ error) {
	ids, err := listSnapshots(ctx, c.data)
	if err != nil {
		return found, err
	}
	if len(ids) == 0 {
		if err := c.checkMayBeEmpty(ctx); err != nil {
			return found, err
		}
	}
	lastOf := map[string]*heading{}
	c.Turn = 1
	for _, id := range slices.Backward(ids) {
		if lastOf[id.era] != nil {
			continue
		}
		h, err := c.readOwn(ctx, id)
		if err != nil {
			return found, err
		}
		if h != nil {
			lastOf[id.era] = h
			c.Turn = max(c.Turn, h.Turn+1)
		}
	}

	for _, folder := range []string{c.era(), largeFolder(c.era())} {
		if err := settleNames(c.data, folder); err != nil {
			return found, err
		}
	}
	found.listing, err = listEra(ctx, c.data, c.era())
	if err != nil {
		return found, err
	}
	last := lastOf[c.era()]
	unchanged := found.isAsLeftBy(last)
	for _, s := range spansOf(found.segments) {
		if unchanged && s.to <= last.checkpoint.Size && !slices.Contains(last.Inventory.Lacking, s.from) {
			found.trusted = append(found.trusted, s)
		} else {
			found.suspect = append(found.suspect, s)
		}
	}
	if unchanged {
		return found, nil
	}
	// Segments may be replaced now, and no snapshot of another history must lose its own unasked.
	for _, id := range ids {
		if id.era == c.era() {
			if _, err := c.readOwn(ctx, id); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// checkMayBeEmpty keeps a snapshot out of an empty mount point. Where both
// halves share a location, the keys half has already shown that it is mounted.
func (c *creation) checkMayBeEmpty(ctx context.Context) error {
	if c.store.Data == c.store.Keys {
		return nil
	}
	last, err := c.lastSnapshot(ctx)
	if err != nil || last == nil && !c.isInherited(c.store) {
		return err
	}
	return c.checkEmptied(ctx, c.data, c.store.Data)
}

// readOwn reads a snapshot's manifest, and refuses one that this ledger's history
// does not allow. It returns nil for a damaged one, on which nothing is built.
func (c *creation) readOwn(ctx context.Context, id snapshotID) (*heading, error) {
	h, err := readSnapshot(ctx, c.data, id)
	switch {
	case errors.Is(err, ErrDamaged):
		return nil, nil
	case err != nil:
		return nil, err
	case h.Ledger != c.Ledger:
		return nil, fmt.Errorf("it holds snapshots of ledger %q; each ledger needs a store of its own", h.Ledger)
	case id.era != c.era():
		return h, nil
	}
	err = c.l.CheckOwnCheckpoint(h.checkpoint)
	if errors.Is(err, committed.ErrOtherHistory) {
		return nil, fmt.Errorf("%w; if this folder is the right one, run `lacuna snapshot forget %s`", err, id)
	}
	return h, err
}
