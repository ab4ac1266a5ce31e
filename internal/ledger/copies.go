package ledger

import (
	"context"
	"io"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
)

// BlobExports is what a snapshot reads of the blob store: copies of sealed blobs and of secrets. It changes nothing.
type BlobExports interface {
	NewExporter() *blobstore.Exporter
	ExportChecked(chain.BlobNumber) (blobstore.Chunks, error)
	ExportSecrets(secrets []byte, first chain.BlobNumber) (whole bool)
	LastExported(group chain.BlobNumber) []chain.BlobNumber
	WithoutSecret() []chain.BlobNumber
	HasSecret(chain.BlobNumber) bool
	SecretIsDamaged(chain.BlobID) bool
}

// BlobImports is how a restore fills the blob store of a ledger that is not open yet.
type BlobImports interface {
	Import([]blobstore.Copy) error
	ImportChunks(chain.BlobNumber, io.Reader) error
	ExportChunks(chain.BlobNumber) (blobstore.Chunks, error)
	HasSecret(chain.BlobNumber) bool
	Lookup(chain.Sharing, chain.Digest) (blobstore.Sealed, bool)
	Share(chain.BlobNumber) (opens bool)
}

// BlobExports returns what a snapshot copies from.
func (l *Ledger) BlobExports() BlobExports { return l.files.blobs }

// Offload moves to the tier what was written before a time.
func (l *Ledger) Offload(ctx context.Context, before time.Time) error {
	return l.files.blobs.Offload(ctx, before)
}
