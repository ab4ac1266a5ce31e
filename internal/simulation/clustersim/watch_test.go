package clustersim

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// A watch sees what any member tries to write, so it knows what was later overwritten, or was never committed.
type watch struct {
	world *world

	mu sync.Mutex
	// secrets has all that were ever leased, by their key checks, and wrapped has the slots that have held them.
	secrets map[uint64]keyring.Secret
	wrapped [][]byte
	// sealed has the digest of the envelope that each secret has sealed, by its key check.
	sealed map[uint64][sha256.Size]byte
	// blobsOf has, by a fact's id, the own blobs of every attempt to append it.
	blobsOf map[string][]chain.BlobID
	// raftWrites has what was written to a Raft file, by its digest.
	raftWrites map[[sha256.Size]byte][]byte
}

func newWatch(w *world) *watch {
	return &watch{
		world: w, secrets: map[uint64]keyring.Secret{}, sealed: map[uint64][sha256.Size]byte{},
		blobsOf: map[string][]chain.BlobID{}, raftWrites: map[[sha256.Size]byte][]byte{},
	}
}

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

func (w *watch) see(op durable.Op) {
	if op.Action != durable.Write || isZero(op.Data) {
		return
	}
	switch name := filepath.Base(op.Path); {
	case strings.HasPrefix(name, "keyring"):
		w.seeSecrets(op)
	case filepath.Base(filepath.Dir(op.Path)) != "cluster":
	case strings.HasPrefix(name, "journal."):
		w.seeFrame(op.Data[journal.HeaderSize:])
	default:
		w.keep(op.Data)
	}
}

func (w *watch) seeSecrets(op durable.Op) {
	plain, err := keyringtest.UnwrapWrite(op)
	w.world.must(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wrapped = append(w.wrapped, slices.Clone(op.Data))
	for slot := range slices.Chunk(plain, blobstore.SecretSize) {
		if secret := keyring.Secret(slot); !secret.IsZero() {
			w.secrets[secret.KeyCheck()] = secret
		}
	}
}

func (w *watch) keep(data []byte) {
	digest := sha256.Sum256(data)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.raftWrites[digest] = slices.Clone(data)
}

func (w *watch) seeFrame(body []byte) {
	frame := new(raftpb.Message)
	w.world.must(proto.Unmarshal(body, frame))
	w.keep(body)
	for _, e := range frame.GetEntries() {
		command, encoded, _, err := consensus.CommandOf(e)
		w.world.must(err)
		if command.GetGroup() != nil {
			group, _ := state.DecodeGroupAliased(encoded) // the count of sealed secrets shows that it does decode
			w.seeGroup(group)
		}
	}
}

func (w *watch) seeGroup(g state.Group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	checks := map[chain.BlobNumber]uint64{}
	for _, encoded := range g.Entries {
		e, err := chain.Decode(encoded)
		if err != nil {
			w.world.must(err)
			return
		}
		for ref := range e.Blobs() {
			checks[ref.Number] = ref.KeyCheck
		}
		for _, id := range e.OwnBlobs() {
			if e.IsFact() && !slices.Contains(w.blobsOf[e.Fact.ID], id) {
				w.blobsOf[e.Fact.ID] = append(w.blobsOf[e.Fact.ID], id)
			}
		}
	}
	for number, envelope := range blobstore.AliasedEnvelopes(slices.Concat(g.Blobs...)) {
		check := checks[number]
		digest := sha256.Sum256(envelope)
		earlier, hasSealed := w.sealed[check]
		switch {
		case w.secrets[check].IsZero():
			w.world.report(lost, "blob %d is in a Raft log, and its secret was never written", number)
		case !hasSealed:
			w.sealed[check] = digest
			w.world.counts.add(secretsSealed)
		case earlier != digest:
			w.world.report(sealedTwice, "blob %d has two envelopes", number)
		}
	}
}

// blobs returns those of a person's facts.
func (w *watch) blobs(p *person) (ids []chain.BlobID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range p.factIDs {
		if len(w.blobsOf[id]) == 0 {
			w.world.report(lost, "fact %s was acknowledged, and was in no Raft log", id)
		}
		ids = append(ids, w.blobsOf[id]...)
	}
	return ids
}
