package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// promisedKinds are the listed records whose calls return even if a store does not answer.
var promisedKinds = []chain.Kind{chain.KindHold, chain.KindRelease, chain.KindRetention, chain.KindRevocation}

// CheckFollowed fails while a store in force is not known to list every hold,
// release, retention rule and revocation. It touches no store.
func (k *Keeper) CheckFollowed(ctx context.Context) error {
	var failures []error
	for _, s := range k.InForce() {
		k.mu.Lock()
		followed := k.followed[s.Seq]
		k.mu.Unlock()
		for e, err := range k.l.RecordsOf(ctx, promisedKinds, followed, k.l.Size()) {
			if err == nil {
				err = fmt.Errorf("%s has not confirmed the %s in entry %d", s.Keys, e.Kind(), e.Seq)
			}
			failures = append(failures, err)
			break
		}
	}
	return errors.Join(failures...)
}

// CreateIfDue takes a snapshot if a period has passed since the last one, and
// something has happened since. It returns how long to wait before asking again.
func (k *Keeper) CreateIfDue(ctx context.Context, period time.Duration) (time.Duration, error) {
	return k.createIfDue(ctx, period)
}
