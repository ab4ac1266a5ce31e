package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// A list is the records that one era has put in a keys half.
type list struct {
	*keysManifest
	records []listed
	// common is how many entries that era shares with the snapshot being read.
	common chain.Seq
}

type listed struct {
	*chain.Entry
	item
}

// readList takes memory in proportion to what was erased, as a verifier does.
func readList(ctx context.Context, keys bucket.Bucket, m *keysManifest) (*list, error) {
	var pages [][]byte
	var hash []byte
	for i := range m.Pages {
		page, err := bucket.Read(ctx, keys, pageName(m.era(), i), maxManifestSize)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrTooLarge) {
			return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
		} else if err != nil {
			return nil, err
		}
		pages, hash = append(pages, page), chainPage(hash, page)
	}
	if !bytes.Equal(hash, m.PagesHash) {
		return nil, fmt.Errorf("%w: records/%s does not match its manifest", ErrDamaged, m.era())
	}
	l := &list{keysManifest: m}
	for _, page := range append(pages, m.Tail) {
		for it := range items(page) {
			e, err := chain.Decode(it.entry)
			if err != nil || e.IsFact() || e.Validate() != nil {
				return nil, fmt.Errorf("%w: the list of %s holds something that is not a record", ErrDamaged, m.era())
			}
			l.records = append(l.records, listed{e, it})
		}
	}
	return l, nil
}

// A fate is what the lists say of a blob.
type fate uint8

const (
	retained fate = iota
	// lapsed is an upload that expired after the snapshot, in some era. Its secret may be there or not.
	lapsed
	shredded
)

// A keysView is a keys half as it bears on one snapshot.
type keysView struct {
	secretReader
	of    *heading
	lists []*list // the snapshot's own era first, then by age
	fates map[chain.BlobNumber]fate
}

// refresh reads the lists, unless they are as they were. A store that its
// daemon still scrubs may change while it is read.
func (k *keysView) refresh(ctx context.Context) (changed bool, _ error) {
	manifests, err := readKeysManifests(ctx, k.keys, k.of.Ledger)
	if err != nil {
		return false, err
	}
	slices.SortFunc(manifests, func(a, b *keysManifest) int {
		if own := k.of.key(); a.key() == own {
			return -1
		} else if b.key() == own {
			return 1
		}
		return compareEras(&a.heading, &b.heading)
	})
	if slices.EqualFunc(manifests, k.lists, func(m *keysManifest, l *list) bool { return m.Listed == l.Listed && m.key() == l.key() }) {
		return false, nil
	}
	k.lists, k.fates, k.shards = nil, map[chain.BlobNumber]fate{}, nil
	for _, m := range manifests {
		l, err := readList(ctx, k.keys, m)
		if err != nil {
			return false, err
		}
		l.common = k.of.Lineage.Common(m.Lineage, k.of.checkpoint.Size)
		k.lists, k.encrypted = append(k.lists, l), k.encrypted || len(m.Recipients) > 0
		k.learn(l)
	}
	return true, nil
}

func (k *keysView) learn(l *list) {
	for _, r := range l.records {
		is := shredded
		if r.Kind() == chain.KindExpiry && r.Seq >= l.common {
			is = lapsed
		}
		for id := range r.Shreds() {
			k.fates[id.Number] = max(k.fates[id.Number], is)
		}
	}
}

// covering returns a list whose era has copied every secret of the snapshot, or nil.
func (k *keysView) covering() *list {
	for _, l := range k.lists {
		if min(l.common, l.Covered, l.Listed) >= k.of.checkpoint.Size {
			return l
		}
	}
	return nil
}

// survivors reports the secrets that outlive a scrub which a manifest calls done.
func (k *keysView) survivors(ctx context.Context, report func(chain.Finding)) error {
	by := map[chain.BlobNumber]chain.Seq{}
	var numbers []chain.BlobNumber
	for _, l := range k.lists {
		for _, r := range l.records {
			if r.Kind() == chain.KindErasure && r.Seq < l.Settled {
				for id := range r.Shreds() {
					by[id.Number], numbers = r.ErasureSeq(), append(numbers, id.Number)
				}
			}
		}
	}
	for _, number := range sorted(numbers) {
		if secret, err := k.secret(ctx, number); err != nil {
			return err
		} else if secret != [secretSize]byte{} {
			report(chain.Finding{Seq: by[number], Damage: chain.DamageSecret,
				Detail: fmt.Sprintf("the store was scrubbed, but its keys half still has the secret of blob %d", number)})
		}
	}
	return nil
}
