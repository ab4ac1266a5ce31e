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
	orders    [][]*fact // the facts of each erasure that was asked for
	holds     map[chain.Seq]bool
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
	return model{byID: map[string]*fact{}, holds: map[chain.Seq]bool{}, seen: map[chain.Seq]chain.Hash{}}
}

type fact struct {
	*lacunav1.NewFact
	content []byte // the payload, also if it was uploaded
	seq     chain.Seq
	refused bool

	// An erasure of it was asked for; it was seen erased; its secrets were
	// reported gone from the ledger; and from the snapshots too.
	doomed, erased, shredded, scrubbed bool
	// recorded says that its line may be in the deletion ledger of an earlier life.
	recorded bool
	// secrets are the secrets of its own blobs, and telltales the salts and digests.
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

// target returns the retained facts that an erasure is to take, by the letter of the manual.
func (m *model) target(req *lacunav1.ErasureRequest, held func(*fact) bool) (facts []*fact) {
	reached := map[uint64]bool{}
	known := slices.DeleteFunc(slices.Clone(m.facts), func(f *fact) bool { return f.seq == 0 })
	slices.SortFunc(known, func(a, b *fact) int { return int(a.seq) - int(b.seq) })
	for _, f := range known {
		seq := uint64(f.seq)
		reached[seq] = slices.Contains(req.GetFacts(), seq) || f.GetStream() == req.GetStream() ||
			req.GetCascade() && slices.ContainsFunc(f.GetDerivedFrom(), func(from uint64) bool { return reached[from] })
		if (reached[seq] || slices.Contains(f.GetSubjects(), req.GetSubject())) && !f.erased && !held(f) {
			facts = append(facts, f)
		}
	}
	return facts
}
