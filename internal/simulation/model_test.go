package simulation

import (
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// mark is in all content, names and reasons, and so must be in no file.
const mark = "ERASABLE"

// A model is what the callers know: what they sent, and what they were told.
type model struct {
	life int // counts restores

	facts     []*fact // every one that was sent
	byID      map[string]*fact
	batches   [][]*fact
	orders    []*order // each erasure that was asked for
	holds     map[chain.Seq]*lacunav1.PlaceHoldRequest
	uploads   []*upload
	snapshots []snapstore.Snapshot
	forgotten []string // the ids of snapshots
	// forgetting says that giving up a snapshot was interrupted, which may leave it listed without its secrets.
	forgetting bool

	// seen is the hash of each entry that a caller has been shown, and signed the checkpoints.
	seen   map[chain.Seq]chain.Hash
	signed []chain.Checkpoint
}

func newModel() model {
	return model{byID: map[string]*fact{}, holds: map[chain.Seq]*lacunav1.PlaceHoldRequest{}, seen: map[chain.Seq]chain.Hash{}}
}

type fact struct {
	*lacunav1.NewFact
	content []byte // the payload, also if it was uploaded
	seq     chain.Seq
	refused bool
	secrecy
	parts []*part

	streamName uint64 // the blob's number
	// An erasure was asked for that may take the name of its stream; that name was seen erased.
	nameDoomed, nameless bool
}

// A secrecy is how far the erasure of a whole fact, or of a part, has come.
type secrecy struct {
	// An erasure of it was asked for; it was seen erased; its secrets were
	// reported gone from the ledger; and from the snapshots too.
	doomed, erased, shredded, scrubbed bool
	// recorded says that its line may be in the deletion ledger of an earlier life.
	recorded bool
	blobs    []chain.BlobNumber
	// secrets are those of its own blobs, plain and wrapped, and telltales the salts and digests.
	secrets, telltales [][]byte
}

type upload struct {
	claim   chain.Claim
	content []byte
	expires time.Time
	cited   bool
}

func (m *model) retained() []*fact {
	return slices.DeleteFunc(slices.Clone(m.facts), func(f *fact) bool { return f.seq == 0 || f.erased })
}
