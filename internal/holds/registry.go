// Package holds keeps what stands in an erasure's way: it places, releases and lists holds,
// and sets, removes and lists retention rules. It erases nothing.
package holds

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// pageSize ends a page. With one more item of the largest kind, a page stays under 4 MiB.
const pageSize = 512 << 10

// Registry has the holds and rules of one ledger. It is safe for concurrent use.
type Registry struct {
	state   *state.State
	records *records.Writer
}

// New returns a ledger's registry.
func New(ledger *state.State, writer *records.Writer) *Registry {
	return &Registry{state: ledger, records: writer}
}

func requireReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return fault.Invalid("reason", "is required")
	}
	return nil
}

// page shows the records above a seq, as far as they fit.
func page[M proto.Message](records []*chain.Entry, after uint64, show func(*chain.Entry) (M, error)) (items []M, next uint64, _ error) {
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
