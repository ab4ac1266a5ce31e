package deletionledger

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// CheckPaths refuses deletion ledgers, given by tenant, that overlap each other
// or a folder that they must outlive. Those are given by what to call them.
// No folder need exist yet, and nothing is written.
func CheckPaths(ledgers, apart map[string]string) error {
	others := map[string]string{}
	maps.Copy(others, apart)
	for _, tenant := range slices.Sorted(maps.Keys(ledgers)) {
		path := ledgers[tenant]
		for _, other := range slices.Sorted(maps.Keys(others)) {
			overlap, err := bucket.Access{}.Overlap(path, others[other])
			if err != nil {
				return fmt.Errorf("the deletion ledger of tenant %s: %w", tenant, err)
			}
			if overlap {
				return fmt.Errorf("the deletion ledger of tenant %s (%s) overlaps %s (%s); give it a folder of its own, outside that one",
					tenant, path, other, others[other])
			}
		}
		others["the deletion ledger of tenant "+tenant] = path
	}
	return nil
}
