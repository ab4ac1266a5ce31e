package restore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A list is the records that one era has put in a keys half.
type list struct {
	*snapstore.KeysManifest
	records []listed
	// common is how many entries that era shares with the snapshot being read.
	common chain.Seq
}

type listed struct {
	*chain.Entry
	snapstore.Item
}

// readList takes memory in proportion to what was erased, as a verifier does.
func readList(ctx context.Context, keys bucket.Bucket, m *snapstore.KeysManifest) (*list, error) {
	var pages [][]byte
	var hash []byte
	for i := range m.Pages {
		page, err := snapstore.ReadPage(ctx, keys, m.Era(), i)
		if err != nil {
			return nil, err
		}
		pages = append(pages, page)
		hash = snapstore.ChainPage(hash, page)
	}
	if !bytes.Equal(hash, m.PagesHash) {
		return nil, fmt.Errorf("%w: records/%s does not match its manifest", snapstore.ErrDamaged, m.Era())
	}
	l := &list{KeysManifest: m}
	for _, page := range append(pages, m.Tail) {
		for it := range snapstore.Items(page) {
			e, err := chain.Decode(it.Entry)
			if err != nil || e.IsFact() || e.Validate() != nil {
				return nil, fmt.Errorf("%w: the list of %s holds something that is not a record", snapstore.ErrDamaged, m.Era())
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
	snapstore.SecretReader
	of    *snapstore.Heading
	lists []*list // the snapshot's own era first, then by age
	fates map[chain.BlobNumber]fate
	// secret returns zeros for one that is gone.
	secret func(context.Context, chain.BlobNumber) ([snapstore.SecretSize]byte, error)
	// isFixed is set for a survivor, whose lists are read once and not from one keys half.
	isFixed bool
}

// refresh reads the lists, unless they are as they were. A store that its
// daemon still scrubs may change while it is read.
func (k *keysView) refresh(ctx context.Context) (changed bool, _ error) {
	if k.isFixed {
		return false, nil
	}
	manifests, err := snapstore.ReadKeysManifests(ctx, k.Keys, k.of.Ledger)
	if err != nil {
		return false, err
	}
	slices.SortFunc(manifests, func(a, b *snapstore.KeysManifest) int {
		switch k.of.Key() {
		case a.Key():
			return -1
		case b.Key():
			return 1
		}
		return snapstore.CompareEras(&a.Heading, &b.Heading)
	})
	same := func(m *snapstore.KeysManifest, l *list) bool { return m.Listed == l.Listed && m.Key() == l.Key() }
	if slices.EqualFunc(manifests, k.lists, same) {
		return false, nil
	}
	k.ForgetShards()
	var lists []*list
	for _, m := range manifests {
		l, err := readList(ctx, k.Keys, m)
		if err != nil {
			return false, err
		}
		lists = append(lists, l)
		k.Encrypted = k.Encrypted || len(m.Recipients) > 0
	}
	k.take(lists)
	return true, nil
}

func (k *keysView) take(lists []*list) {
	k.lists = lists
	k.fates = map[chain.BlobNumber]fate{}
	for _, l := range lists {
		l.common = k.of.Lineage.Common(l.Lineage, k.of.Head.Size)
		k.learn(l)
	}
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
		if min(l.common, l.Covered, l.Listed) >= k.of.Head.Size {
			return l
		}
	}
	return nil
}

// survivors reports the secrets that outlive a scrub which a manifest calls done.
func (k *keysView) survivors(ctx context.Context, report func(chain.Finding)) error {
	by := map[chain.BlobNumber]chain.Seq{}
	for _, l := range k.lists {
		for _, r := range l.records {
			if r.Kind() == chain.KindErasure && r.Seq < l.Scrubbed {
				for id := range r.Shreds() {
					by[id.Number] = r.ErasureSeq()
				}
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(by)) {
		secret, err := k.Secret(ctx, number)
		if err != nil {
			return err
		}
		if secret != [snapstore.SecretSize]byte{} {
			report(chain.Finding{Seq: by[number], Damage: chain.DamageSecret,
				Detail: fmt.Sprintf("the store was scrubbed, but its keys half still has the secret of blob %d", number)})
		}
	}
	return nil
}
