package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// The names in a ledger's two folders.
const (
	chainName    = "chain.db"
	blobsName    = "blobs"
	indexName    = "index"
	creatingName = "creating"
)

// Exists reports whether dir holds a ledger's data.
func Exists(dir string) bool { return exists(filepath.Join(dir, chainName)) }

// exists is true unless the file is known to be absent.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// create makes a ledger. It exists once its chain's file does, which comes last.
func create(o Options) (err error) {
	if err := o.Disk.MkdirAll(o.Dir); err != nil {
		return err
	}
	lock, err := durable.Lock(o.Dir, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if Exists(o.Dir) {
		return nil
	}
	id, err := creatingID(o)
	if err != nil {
		return err
	}
	era, err := newEra(originOf(o, id))
	if err != nil {
		return err
	}
	// This refuses keys, or blobs, that belong to another ledger or were ever used.
	if err := o.createBlobs(id, era); errors.Is(err, blobstore.ErrMismatch) {
		return errors.Join(err, o.Disk.Remove(filepath.Join(o.Dir, creatingName)))
	} else if err != nil {
		return err
	}
	if err := journal.Create(o.Disk, o.Dir); err != nil {
		return err
	}
	first, err := opening(o, id, era)
	if err != nil {
		return err
	}
	if err := chaindb.Create(o.Disk, filepath.Join(o.Dir, chainName), first); err != nil {
		return err
	}
	return o.Disk.Remove(filepath.Join(o.Dir, creatingName))
}

// creatingID returns the new ledger's id. It is kept on disk meanwhile, so that
// after a crash the half-made keys are known to be this ledger's.
func creatingID(o Options) (id chain.LedgerID, err error) {
	path := filepath.Join(o.Dir, creatingName)
	if kept, err := os.ReadFile(path); err == nil && len(kept) == len(id) {
		return chain.LedgerID(kept), nil
	}
	_, _ = rand.Read(id[:]) // it never fails
	return id, o.Disk.WriteFile(path, id[:])
}

func originOf(o Options, id chain.LedgerID) string { return fmt.Sprintf("lacuna/%s/%s", o.Tenant, id) }

// opening returns entry 0, signed.
func opening(o Options, id chain.LedgerID, era era) (chaindb.Batch, error) {
	signing, err := era.begin(o)
	if err != nil {
		return chaindb.Batch{}, err
	}
	e := chain.Entry{RecordedAt: o.Now().UnixNano(), Principal: chain.Daemon, Record: &entryv1.Record{
		Kind: &entryv1.Record_Opening{Opening: &entryv1.Opening{LedgerId: id[:], Origin: era.origin, Key: era.verifierKey}},
	}}
	encoded, err := e.Append(nil)
	if err != nil {
		return chaindb.Batch{}, err
	}
	var tree chain.Tree
	tree.Add(tlog.RecordHash(encoded), nil)
	signed, err := signing.Sign(&committed.Head{Size: 1, Tree: tree})
	return chaindb.Batch{Head: chaindb.Head{Ledger: id, Size: 1, Checkpoint: signed}, Entries: [][]byte{encoded}}, err
}

// An era is a new origin with its keys, in a new ledger or a restored one.
type era struct{ origin, signingKey, verifierKey string }

func newEra(origin string) (era, error) {
	signingKey, verifierKey, err := signer.NewKey(origin)
	return era{origin, signingKey, verifierKey}, err
}

// begin returns the era's signer. It marks the folder too, so that a copy is noticed even if it is made before the first start.
func (e era) begin(o Options) (*signer.Signer, error) {
	if err := WriteMarker(o.Disk, o.Dir, false); err != nil {
		return nil, err
	}
	return signer.New(e.signingKey)
}

// createBlobs makes the blob store, with a root key of its own and the era's signing key.
func (o Options) createBlobs(id chain.LedgerID, e era) error {
	blobs := o.blobOptions(id, nil)
	blobs.SigningKey = e.signingKey
	return blobstore.Create(blobs)
}

func (o Options) blobOptions(id chain.LedgerID, position func() uint64) blobstore.Options {
	blobs := blobstore.Options{
		Dir: filepath.Join(o.Dir, blobsName), KeysDir: o.KeysDir, Ledger: id, Position: position, Disk: o.Disk, Roots: o.Roots,
	}
	if o.Cluster != nil {
		blobs.Grant = o.Cluster.Grant
	}
	return blobs
}
