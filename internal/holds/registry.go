// Package holds keeps what stands in an erasure's way: it places, releases and lists holds,
// and sets, removes and lists retention rules. It erases nothing.
package holds

import (
	"context"
	"strings"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// pageSize ends a page. With one more item of the largest kind, a page stays under 4 MiB.
const pageSize = 512 << 10

// A Gate receives each record that ends or weakens a protection. It appends the record, or else says what that waits for.
type Gate func(context.Context, chain.Principal, records.Draft) (*chain.Entry, *lacunav1.Waiting, error)

// Registry has the holds and rules of one ledger. It is safe for concurrent use.
type Registry struct {
	state   *state.State
	records *records.Writer
	// weaken is the only way by which a release, or a weaker or removed keep rule, is appended.
	weaken Gate
	// counting is held by the one call that reads all the facts of a type.
	counting *semaphore.Weighted
}

// New returns a ledger's registry, whose changes take effect at once.
func New(ledger *state.State, writer *records.Writer) *Registry {
	r := &Registry{state: ledger, records: writer, counting: semaphore.NewWeighted(1)}
	r.weaken = r.appendNow
	return r
}

// Behind returns the same registry behind a gate.
func (r *Registry) Behind(gate Gate) *Registry {
	return &Registry{state: r.state, records: r.records, weaken: gate, counting: r.counting}
}

func (r *Registry) appendNow(ctx context.Context, who chain.Principal, d records.Draft) (*chain.Entry, *lacunav1.Waiting, error) {
	e, err := r.records.Record(ctx, who, d)
	return e, nil, err
}

// RequireReason refuses a reason that is blank, or that no record can have.
func RequireReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return fault.Invalid("reason", "is required")
	}
	return records.CheckReason(reason)
}

// Page shows the records above a seq, as far as they fit.
func Page[M proto.Message](records []*chain.Entry, after uint64, show func(*chain.Entry) (M, error)) (items []M, next uint64, _ error) {
	size := 0
	for _, e := range records {
		if uint64(e.Seq) <= after {
			continue
		}
		if size >= pageSize || len(items) == lacunav1.MaxListed {
			return items, uint64(e.Seq) - 1, nil
		}
		item, err := show(e)
		if err != nil {
			return nil, 0, err
		}
		items = append(items, item)
		size += proto.Size(item)
	}
	return items, 0, nil
}
