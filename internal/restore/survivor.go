package restore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"filippo.io/age"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

var errSurvivorDamaged = fmt.Errorf("the member's copy is %w", fault.ErrDamaged)

// Survivor is one tenant in the folder of a stopped member, whose cluster has lost its majority. It is
// read as a snapshot would be, with its own keyring in the place of a keys half. Nothing in it is changed.
type Survivor struct {
	Tenant, Dir, KeysDir string
	Roots                keyring.Roots
	Tail                 ledger.Tail
	// Members are the locations of all that may have the tenant's secrets, this one too.
	Members []string

	// These are the configured ones, and may be zero.
	Store          snapstore.Store
	Tier           bucket.Bucket
	DeletionLedger string

	Identities []age.Identity
	Access     bucket.Access
}

// Survived describes a ledger that was restored from a member's folder.
type Survived struct {
	Restored
	// Unconfirmed counts the last entries that were restored though the member never saw them committed.
	// Dropped counts those of that kind that were not, because a store knows that the cluster went on without this member.
	Unconfirmed, Dropped chain.Seq
	// Unread says which stores or deletion ledger AllowOldKeys let pass, and why.
	Unread []error
}

// A survival is one restore of a Survivor.
type survival struct {
	Survivor
	Survived
	allowUnread bool
	source      audit.Source
	blobs       *blobstore.Store
	key         *signer.Signer

	// What scan has found: whose the chain is, its listed records, the tree of the confirmed entries, and the leaves of the others.
	heading   snapstore.Heading
	records   []listed
	confirmed chain.Seq
	tree      chain.Tree
	leaves    []tlog.Hash

	// What the stores have. lists has the longest of each era.
	lists      map[string]*list
	secrets    []*snapstore.SecretReader
	dataHalves []bucket.Bucket
}

// Restore is [Source.Restore] for a member's folder.
func (from Survivor) Restore(ctx context.Context, into ledger.Options, o Options) (_ Survived, err error) {
	files, err := ledger.Inspect(from.Dir, from.KeysDir)
	if err != nil {
		return Survived{}, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	s := &survival{Survivor: from, allowUnread: o.AllowOldKeys, lists: map[string]*list{}}
	if err := s.open(ctx, files); err != nil {
		return Survived{}, err
	}
	if err := s.scan(ctx); err != nil {
		return Survived{}, err
	}
	if err := s.readStores(ctx); err != nil {
		return Survived{}, err
	}
	if err := s.sign(); err != nil {
		return Survived{}, err
	}
	r := &restoration{options: o, reading: s.reading(), accessLogs: append([]bucket.Bucket{bucket.Folder{Dir: from.Dir}}, s.dataHalves...)}
	r.conclude = func(l *state.State) error {
		return errors.Join(s.checkDeletions(r.target, l), s.retireMembers(r.target))
	}
	s.Restored, err = r.restoreInto(ctx, into)
	return s.Survived, err
}

func (s *survival) open(ctx context.Context, files *ledger.Files) (err error) {
	files.UseRoots(s.Roots)
	if err := files.AddTail(ctx, s.Tail.Confirmed); err != nil {
		return err
	}
	s.confirmed = files.Source().Size()
	if s.confirmed == 0 {
		return errors.New("the member was never given its entries")
	}
	if err := files.AddTail(ctx, s.Tail.Unconfirmed); err != nil {
		return err
	}
	if s.Tier != nil {
		if err := files.UseTier(s.Tier, blobstore.MinCacheSize*8); err != nil {
			return err
		}
	}
	s.source = files.Source()
	s.blobs, err = s.source.OpenBlobs()
	if err != nil {
		return err
	}
	s.key, err = signer.New(s.blobs.Keys().SigningKey())
	return err
}

// scan reads the chain once. It holds the entries against the member's last checkpoint, so that no damage gets signed.
func (s *survival) scan(ctx context.Context) error {
	stored, _ := chain.ReadCheckpoint(s.source.Signed) // one that does not parse is never confirmed
	unconfirmed := errSurvivorDamaged
	s.heading = snapstore.Heading{Ledger: s.source.Chain.ID().String(), Tenant: s.Tenant}
	var e chain.Entry
	for entries, err := range s.source.Entries(ctx, 0) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			if err := e.DecodeAliased(encoded); err != nil {
				return fmt.Errorf("%w: entry %d: %w", errSurvivorDamaged, s.tree.Size(), err)
			}
			s.note(&e, encoded)
			if s.tree.Size() == stored.Size && len(s.leaves) == 0 {
				unconfirmed = s.key.Confirm(stored.Size, s.tree.Root(), s.source.Signed)
			}
		}
	}
	return unconfirmed
}

func (s *survival) note(e *chain.Entry, encoded []byte) {
	if s.tree.Size() < s.confirmed {
		s.tree.Add(tlog.RecordHash(encoded), nil)
	} else {
		s.leaves = append(s.leaves, tlog.RecordHash(encoded))
	}
	s.heading.Time = e.Time()
	s.heading.Lineage = s.heading.Lineage.After(e)
	if slices.Contains(snapstore.ListedKinds, e.Kind()) {
		kept := bytes.Clone(encoded)
		record, _ := chain.Decode(kept) // it has just decoded
		s.records = append(s.records, listed{record, snapstore.Item{Entry: kept}})
	}
}

// headAt returns the checkpoint of the confirmed entries, and of as many others as a size takes.
func (s *survival) headAt(size chain.Seq) chain.Checkpoint {
	tree := s.tree.Clone()
	for _, leaf := range s.leaves[:size-s.confirmed] {
		tree.Add(leaf, nil)
	}
	return chain.Checkpoint{Origin: s.heading.Lineage.Current().Origin(), Size: size, Root: tree.Root()}
}

// sign decides where the chain ends. The later records in a store cite entries by their seqs, so
// unconfirmed entries stay only if those that the store knows of are provably the same.
func (s *survival) sign() (err error) {
	size := s.source.Size()
	positions := s.Tail.Unconfirmed.Positions
	if own := s.lists[s.heading.Key()]; own != nil && own.Head.Size > s.confirmed {
		if own.Head.Size > size || own.Head.Root != s.headAt(own.Head.Size).Root {
			size = s.confirmed
			positions = nil
		}
	}
	s.Unconfirmed = size - s.confirmed
	s.Dropped = s.source.Size() - size
	s.source.To = size
	s.records = slices.DeleteFunc(s.records, func(r listed) bool { return r.Seq >= size })
	if positions == nil {
		positions = s.Tail.Confirmed.Positions
	}
	s.heading.Positions, _ = consumers.PositionsIn(positions) // without them, each consumer goes on from its last confirmation
	s.heading.Head = s.headAt(size)
	signed, err := s.key.SignCheckpoint(size, s.heading.Head.Root)
	s.heading.Checkpoint = string(signed)
	return err
}

func (s *survival) reading() *reading {
	keys := &keysView{of: &s.heading, secret: s.secret, isFixed: true}
	keys.take(s.allLists())
	r := &reading{Heading: &s.heading, keys: keys, subject: "the member's copy", damage: errSurvivorDamaged}
	r.fetch = func(ctx context.Context, from chain.Seq) iter.Seq[fetched] { return s.fetch(ctx, r.blobs, from) }
	r.openLarge = func(_ context.Context, number chain.BlobNumber) (blobstore.Chunks, error) {
		return s.blobs.ExportChunks(number)
	}
	r.blobs = newBlobCheck(r)
	return r
}

// fetch yields the entries with their sealed blobs, as the segments of a snapshot have them.
func (s *survival) fetch(ctx context.Context, check *blobCheck, from chain.Seq) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		exporter := s.blobs.NewExporter()
		segment := fetched{from: from}
		size := 0
		for entries, failure := range s.source.Entries(ctx, from) {
			for _, encoded := range entries {
				item, err := itemOf(encoded, exporter, check)
				failure = cmp.Or(failure, err)
				segment.items = append(segment.items, item)
				size += len(item.Entry) + len(item.Envelopes)
				next := segment.from + chain.Seq(len(segment.items))
				if failure != nil || size < snapstore.SegmentSize && next < s.source.Size() {
					continue
				}
				if !yield(segment) {
					return
				}
				segment = fetched{from: next}
				size = 0
			}
			if failure != nil {
				yield(fetched{err: failure})
				return
			}
		}
	}
}

// itemOf leaves out a blob that does not open. The check says whether an erasure explains that.
func itemOf(encoded []byte, exporter *blobstore.Exporter, check *blobCheck) (snapstore.Item, error) {
	item := snapstore.Item{Entry: encoded}
	var e chain.Entry
	err := e.DecodeAliased(encoded)
	for ref := range e.Blobs() {
		if _, met := check.met[ref.Number]; met || err != nil {
			continue
		}
		item.Envelopes, _, err = exporter.Append(item.Envelopes, ref.Number)
		if blobstore.IsLoss(err) {
			err = nil
		}
	}
	return item, err
}

// secret turns to the stores for the reasons and names of records that the member never got.
func (s *survival) secret(ctx context.Context, number chain.BlobNumber) (secret [snapstore.SecretSize]byte, failure error) {
	if s.blobs.HasSecret(number) {
		return s.blobs.Keys().Secret(number), nil
	}
	for _, store := range s.secrets {
		found, err := store.Secret(ctx, number)
		if found != secret {
			return found, nil
		}
		failure = cmp.Or(failure, err)
	}
	return secret, failure
}

// retireMembers records each member as a store that was given up, so that every later certificate names it.
func (s *survival) retireMembers(target *ledger.Restorer) error {
	for _, member := range s.Members {
		store := &entryv1.Record{Kind: &entryv1.Record_Store{Store: &entryv1.Store{Keys: member, Data: member}}}
		seq, err := target.Repeat(chain.Daemon, store)
		if err != nil {
			return err
		}
		if _, err := target.Repeat(chain.Daemon, snapstore.Retirement(seq)); err != nil {
			return err
		}
	}
	return nil
}
