package snapstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// ListedKinds are the records that a keys half lists: what a restore must not lose.
// A request is not among them: one that is lost can be made again, and nothing has happened.
var ListedKinds = []chain.Kind{
	chain.KindErasure, chain.KindCompletion, chain.KindExpiry, chain.KindHold, chain.KindExtension, chain.KindRelease,
	chain.KindRetention, chain.KindRepeal, chain.KindRejection, chain.KindRevocation, chain.KindStore, chain.KindRetirement,
	chain.KindConsumer, chain.KindConfirmation, chain.KindDismissal,
}

// PagesFolder returns where the pages of an era's list are in a keys half.
func PagesFolder(era string) string { return "records/" + era }

// PageName returns where a page is.
func PageName(era string, page int) string { return fmt.Sprintf("%s/%08d", PagesFolder(era), page) }

// ChainPage extends the hash of the earlier pages by one.
func ChainPage(previous, page []byte) []byte {
	hash := chain.DigestOf(slices.Concat(previous, page))
	return hash[:]
}

// ReadPage reads a page that a manifest counts, so one that is missing is damage.
func ReadPage(ctx context.Context, keys bucket.Bucket, era string, number int) ([]byte, error) {
	page, err := bucket.Read(ctx, keys, PageName(era, number), maxManifestSize)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrTooLarge) {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return page, err
}
