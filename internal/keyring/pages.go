package keyring

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

const (
	secretSize = len(Secret{})
	pageBytes  = pagekeys.PageSlots * secretSize
	// pagesPerSync is how many pages are written before an erasure or a lease that waits has its turn.
	pagesPerSync = 256
)

// pageOn returns what one side holds of a page, as far as its file reaches. A write may change it under the caller.
func (k *Keyring) pageOn(side pagekeys.Side, n pagekeys.Number) []byte {
	return k.sides[side].Run(n.First(), pagekeys.PageSlots)
}

func countEmpty(page []byte) uint8 {
	empty := uint8(pagekeys.PageSlots)
	for ; len(page) > 0; page = page[secretSize:] {
		if !Secret(page).IsZero() {
			empty--
		}
	}
	return empty
}

// EmptySlots yields the slots of a range that have no secret, ascending, also where no file reaches.
func (k *Keyring) EmptySlots(r slots.Range) iter.Seq[chain.BlobNumber] {
	return func(yield func(chain.BlobNumber) bool) {
		for n := pagekeys.Of(r.First); n.First() < r.End; n++ {
			if countEmpty(k.pageOn(k.table.Load().Page(n).Side, n)) == 0 {
				continue
			}
			// A rotation may have cleared that side meanwhile, which HasSecret allows for.
			for number := max(n.First(), r.First); number < min((n+1).First(), r.End); number++ {
				if !k.HasSecret(number) && !yield(number) {
					return
				}
			}
		}
	}
}

// needsNewKey reports whether a page is plain, or has lost a secret since it got its key.
// The slots themselves show that, so an erasure writes nothing but its zeros, and no crash can forget it.
func (k *Keyring) needsNewKey(n pagekeys.Number, page pagekeys.Page) bool {
	held := k.pageOn(page.Side, n)
	return len(held) > 0 && (page.Key.IsZero() || countEmpty(held) != page.Empty)
}

// survey looks, once in a run, for the pages that lost a secret in earlier runs. It is called with changing held.
func (k *Keyring) survey(ctx context.Context) error {
	var found []pagekeys.Number
	for n, page := range k.table.Load().Listed() {
		if n.First() >= k.unsurveyed {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if k.needsNewKey(n, page) {
			found = append(found, n)
		}
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	for _, n := range found {
		k.touched[n] = true
	}
	k.unsurveyed = 0
	return nil
}

// A plan lists the pages that get new keys, each list in ascending order.
type plan struct {
	// live pages go to their other side. Those that are empty hold nothing to lose, and stay.
	live, empty []pagekeys.Number
}

// plan is called with changing held.
func (k *Keyring) plan(ctx context.Context) (plan, error) {
	if err := k.survey(ctx); err != nil {
		return plan{}, err
	}
	leased, err := k.leaseWholePage()
	if err != nil {
		return plan{}, err
	}
	t := k.table.Load()
	k.writing.Lock()
	candidates := k.touched
	k.touched = map[pagekeys.Number]bool{}
	k.writing.Unlock()
	// A page stays touched until a later plan finds that it has its new key, so a failure from here on forgets none.
	defer func() {
		k.writing.Lock()
		defer k.writing.Unlock()
		maps.Copy(k.touched, candidates)
	}()

	for n, page := range t.Listed() {
		if page.Side != 0 && len(k.pageOn(page.Side, n)) < pageBytes {
			return plan{}, fmt.Errorf("the keyring is %w: %s is missing or cut short", fault.ErrDamaged, k.sides[page.Side].PathOf(n.First()))
		}
		if page.Key.IsZero() {
			candidates[n] = true
		}
	}
	var p plan
	for _, n := range slices.Sorted(maps.Keys(candidates)) {
		page := t.Page(n)
		switch {
		case n.First() >= leased: // a lease may be writing to it
		case !k.needsNewKey(n, page):
			delete(candidates, n)
		case countEmpty(k.pageOn(page.Side, n)) == pagekeys.PageSlots:
			p.empty = append(p.empty, n)
		default:
			p.live = append(p.live, n)
		}
	}
	return p, nil
}

// checkRoom refuses a plan that would fill the disk and then fail.
func (k *Keyring) checkRoom(p plan) error {
	const slack = 256 << 10
	t := k.table.Load()
	needed := uint64(slack)
	for range t.Listed() {
		needed += 2 * pagekeys.BytesPerPage
	}
	for _, n := range p.live {
		if len(k.pageOn(t.Page(n).Side.Other(), n)) == 0 {
			needed += uint64(pageBytes)
		}
	}
	return durable.CheckRoom(k.options.KeysDir, needed)
}

// rewrap writes the plan's pages under new keys to their other sides, and returns them as the next table is to list them.
func (k *Keyring) rewrap(ctx context.Context, p plan) (map[pagekeys.Number]pagekeys.Page, error) {
	changed := make(map[pagekeys.Number]pagekeys.Page, len(p.live)+len(p.empty))
	t := k.table.Load()
	for _, n := range p.empty {
		changed[n] = pagekeys.Page{Key: pagekeys.NewKey(), Side: t.Page(n).Side, Empty: pagekeys.PageSlots}
	}
	for some := range slices.Chunk(p.live, pagesPerSync) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := k.rewrapSome(some, changed); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// rewrapSome holds erasures off, so each either shows in the copy or overwrites both sides afterwards.
func (k *Keyring) rewrapSome(pages []pagekeys.Number, changed map[pagekeys.Number]pagekeys.Page) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	t := k.table.Load()
	secrets := make([][pageBytes]byte, len(pages))
	defer clear(secrets)
	for i, n := range pages {
		old := t.Page(n)
		copy(secrets[i][:], k.pageOn(old.Side, n))
		maskPage(old.Key, n, &secrets[i])
		fresh := pagekeys.Page{Key: pagekeys.NewKey(), Side: old.Side.Other(), Empty: countEmpty(secrets[i][:])}
		wrapped := secrets[i]
		maskPage(fresh.Key, n, &wrapped)
		if err := k.sides[fresh.Side].Put(n.First(), wrapped[:]); err != nil {
			return err
		}
		changed[n] = fresh
	}
	if err := k.sync(); err != nil {
		return err
	}
	var back [pageBytes]byte
	defer clear(back[:])
	for i, n := range pages {
		copied := copy(back[:], k.pageOn(changed[n].Side, n))
		maskPage(changed[n].Key, n, &back)
		if copied != pageBytes || back != secrets[i] {
			return fmt.Errorf("%s does not give back the secrets that were written to it", k.sides[changed[n].Side].PathOf(n.First()))
		}
	}
	return nil
}

func maskPage(key pagekeys.Key, n pagekeys.Number, page *[pageBytes]byte) {
	for i := range pagekeys.PageSlots {
		key.Mask(n.First()+chain.BlobNumber(i), (*[secretSize]byte)(page[i*secretSize:]))
	}
}

// clearUnused overwrites slots on the side that their page does not use. It is called with writing held.
// Slots that read as zeros are overwritten too, unless they are a hole in the file that a full disk cannot fill.
func (k *Keyring) clearUnused(side pagekeys.Side, first chain.BlobNumber, count int) error {
	wasEmpty := countEmpty(k.sides[side].Run(first, count)) == pagekeys.PageSlots
	err := k.sides[side].Clear(first, count)
	if wasEmpty && durable.IsFull(err) {
		return nil
	}
	return err
}

// sync is called with writing held.
func (k *Keyring) sync() error { return errors.Join(k.sides[0].Sync(), k.sides[1].Sync()) }
