package ledger

import "context"

// Reclaim gives the room of shredded blobs back to the file system. It works on a full disk too.
func (l *Ledger) Reclaim(ctx context.Context) error { return l.blobs.Reclaim(ctx) }
