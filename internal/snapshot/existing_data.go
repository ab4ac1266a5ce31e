package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// existingData is what a new snapshot finds in the data half.
type existingData struct {
	snapstore.Listing
	// trusted are the segments that it builds on unread. The suspect ones it reads first.
	trusted, suspect []snapstore.Span
}

// inspectData makes sure that the data half is there and holds this ledger's history, and gives the snapshot its turn.
func (c *creation) inspectData(ctx context.Context) (found existingData, _ error) {
	ids, err := snapstore.ListSnapshots(ctx, c.data)
	if err != nil {
		return found, err
	}
	if len(ids) == 0 {
		if err := c.checkMayBeEmpty(ctx); err != nil {
			return found, err
		}
	}
	lastOf := map[string]*snapstore.Heading{}
	c.Turn = 1
	for _, id := range slices.Backward(ids) {
		if lastOf[id.Era] != nil {
			continue
		}
		h, err := c.readOwn(ctx, id)
		if err != nil {
			return found, err
		}
		if h != nil {
			lastOf[id.Era] = h
			c.Turn = max(c.Turn, h.Turn+1)
		}
	}

	for _, folder := range []string{c.Era(), snapstore.LargeFolder(c.Era())} {
		if err := syncNames(c.data, folder); err != nil {
			return found, err
		}
	}
	found.Segments, err = c.data.Objects(ctx, c.Era())
	if err != nil {
		return found, err
	}
	found.Large, err = c.data.Objects(ctx, snapstore.LargeFolder(c.Era()))
	if err != nil {
		return found, err
	}
	last := lastOf[c.Era()]
	unchanged := found.IsAsLeftBy(last)
	for _, s := range snapstore.SpansOf(found.Segments) {
		if unchanged && s.To <= last.Head.Size && !slices.Contains(last.Inventory.Lacking, s.From) {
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
		if id.Era == c.Era() {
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
	taken, err := c.takenSnapshots(ctx)
	if err != nil || len(taken) == 0 && !c.isInherited(c.store) {
		return err
	}
	return c.checkEmptied(ctx, c.data, c.store.Data)
}

// readOwn reads a snapshot's manifest, and refuses one that this ledger's history
// does not allow. It returns nil for a damaged one, on which nothing is built.
func (c *creation) readOwn(ctx context.Context, id snapstore.ID) (*snapstore.Heading, error) {
	h, err := snapstore.ReadSnapshot(ctx, c.data, id)
	switch {
	case errors.Is(err, snapstore.ErrDamaged):
		return nil, nil
	case err != nil:
		return nil, err
	case h.Ledger != c.Ledger:
		return nil, fmt.Errorf("it holds snapshots of ledger %q; each ledger needs a store of its own", h.Ledger)
	case id.Era != c.Era():
		return h, nil
	}
	err = c.state.CheckOwnCheckpoint(h.Head)
	if errors.Is(err, committed.ErrOtherHistory) {
		return nil, fmt.Errorf("%w; if this folder is the right one, run `lacuna snapshot forget %s`", err, id)
	}
	return h, err
}
