// Package consumers keeps a tenant's consumers: named subscriptions that confirm erasures.
//
// The chain has who they are and what they have confirmed. A file has their positions, which
// may fall back. That is safe: a fact that is sent again after its erasure comes as a marker.
//
//	catch_up.go    what the chain says of each, in memory
//	create.go      creation and removal, and names that return
//	read.go        delivery; turn.go gives it to one reader at a time
//	acknowledge.go positions and confirmations
//	recipients.go  who must confirm an erasure, and who has
//	list.go        lag
//	positions.go   the file
package consumers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	// ErrTaken reports a name that belongs to another principal's consumer, or to one with another filter.
	ErrTaken = errors.New("the name is taken")
	// ErrNotOwner reports a consumer that another principal created.
	ErrNotOwner = errors.New("permission denied")
	// ErrReplaced reports a reader that no longer has its consumer.
	ErrReplaced = errors.New("this reader no longer has the consumer; read again, which goes on from the last acknowledgement")
)

// Options are what a book needs beside its ledger.
type Options struct {
	// Path is the file of positions.
	Path string
	Disk durable.Disk
	// Shared, in a cluster, takes the place of the file.
	Shared SharedFile
	Log    *slog.Logger
	// Patience is by default [lacunav1.ReaderPatience].
	Patience time.Duration
}

// Book is safe for concurrent use.
type Book struct {
	state   *state.State
	records *records.Writer
	queries *query.Queries
	options Options

	// naming is held while a consumer is created.
	naming sync.Mutex
	// saving is held while the file is written.
	saving sync.Mutex

	// mu guards what follows, and every consumer. It is never held during a write.
	mu sync.Mutex
	// size is how much of the chain has been taken in.
	size      chain.Seq
	consumers map[chain.Seq]*consumer
	// saved is the file as it was at the start.
	saved positions
	dirty bool
	// open has the erasures that were taken in before their completion, with who was then known to have to confirm each.
	open       map[chain.Seq][]chain.Seq
	lastReader uint64
}

// A consumer is what changes of one. Its name and filter are in the ledger's standing.
type consumer struct {
	seq chain.Seq
	progress
	// unconfirmed are erasures, ascending.
	unconfirmed []chain.Seq
	// restored is set if a restore has rewound it, so that its seqs may be another origin's.
	restored bool
	turn

	// changing is held, before Book.mu, by an acknowledgement and by a rewind, so that neither undoes the other.
	changing sync.Mutex
	backlog  backlog
}

// progress is what the file keeps of a consumer.
type progress struct {
	// Position is the first seq that is not acknowledged.
	Position chain.Seq `json:"position"`
	// DropFrom is not 0 from a restore until the next acknowledgement.
	DropFrom chain.Seq `json:"drop_from,omitzero"`
}

// New returns the consumers of a ledger. Call [Book.Save] now and then, and last of all.
func New(s *state.State, w *records.Writer, o Options) *Book {
	if o.Patience == 0 {
		o.Patience = lacunav1.ReaderPatience
	}
	b := &Book{state: s, records: w, queries: query.New(s), options: o, consumers: map[chain.Seq]*consumer{}, open: map[chain.Seq][]chain.Seq{}}
	b.saved = b.load()
	b.lastReader = b.saved.LastReader
	return b
}

// find returns the consumer in force that has a name.
func (b *Book) find(name string) (chain.Consumer, error) {
	if err := chain.CheckConsumerName(name); err != nil {
		return chain.Consumer{}, err
	}
	for _, c := range b.state.Standing().ConsumersAt(b.state.Size()) {
		if c.Name == name && c.Dismissal == 0 {
			return c, nil
		}
	}
	return chain.Consumer{}, errNoConsumer(name)
}

func errNoConsumer(name string) error {
	return fmt.Errorf("consumer %s: %w; it was removed, or never created", name, fault.ErrNotFound)
}

// own returns a principal's consumer, and what has changed of it up to now.
func (b *Book) own(ctx context.Context, who chain.Principal, name string) (chain.Consumer, *consumer, error) {
	known, err := b.find(name)
	if err != nil {
		return known, nil, err
	}
	if known.Owner != who {
		return known, nil, errNotOwner(known)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return known, nil, err
	}
	c := b.consumers[known.Seq]
	if c == nil {
		return known, nil, errNoConsumer(name)
	}
	return known, c, nil
}

func errNotOwner(c chain.Consumer) error {
	return fmt.Errorf("%w: consumer %s belongs to %s", ErrNotOwner, c.Name, c.Owner.Name)
}
