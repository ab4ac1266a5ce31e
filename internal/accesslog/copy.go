package accesslog

import (
	"context"
	"errors"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// A Backup keeps the segments of a log in the data half of one snapshot store. It is for one goroutine at a time.
type Backup struct {
	log *Log
	// sound has each copy that this process has written or read, as the store listed it then.
	sound map[string]bucket.Object
}

// NewBackup touches no store.
func (l *Log) NewBackup() *Backup { return &Backup{log: l, sound: map[string]bucket.Object{}} }

// CopyTo closes the current period, and copies the segments that a store lacks or has spoiled. It
// goes from the oldest to the newest, so an interruption leaves none without the one before it.
// A member that is away must not cost a backup, so the store gets what the others have of its log.
func (b *Backup) CopyTo(ctx context.Context, data bucket.Bucket, known *Digests) error {
	_ = b.log.Cut() // on a full disk the snapshot has the earlier segments, and the status says why
	all, err := b.log.gather(ctx, true)
	if err != nil {
		return err
	}
	stored, err := data.Objects(ctx, Folder)
	if err != nil {
		return err
	}
	listed := map[string]bucket.Object{}
	for _, object := range stored {
		listed[object.Name] = object
	}
	sound := map[string]bucket.Object{}
	for _, name := range all.names {
		object, there := listed[name]
		if !there || b.sound[name] != object {
			kept, err := copyTo(ctx, data, all, name, there)
			if err != nil {
				return err
			}
			if !kept {
				continue // the next snapshot reads it once
			}
		}
		sound[name] = object
	}
	b.sound = sound
	if onDisk, ok := data.(bucket.Folder); ok && len(stored) > 0 {
		// An interrupted copy may have left a name that is not durable.
		if err := onDisk.SyncNames(Folder); err != nil {
			return err
		}
	}
	_, err = b.log.ExpireIn(ctx, data, known)
	return err
}

// copyTo never replaces a sound copy, which may be the only one that nobody has altered.
func copyTo(ctx context.Context, data bucket.Bucket, all *shelf, name string, there bool) (kept bool, _ error) {
	if there {
		_, err := readSegment(ctx, data, name)
		if !isDamaged(err) && !isGone(err) {
			return err == nil, err
		}
	}
	f, err := all.read(ctx, name)
	if isDamaged(err) || isGone(err) || errors.Is(err, errPeerFailed) {
		return false, nil // a verification of either side finds it
	}
	if err != nil {
		return false, err
	}
	return false, bucket.Write(ctx, data, pathOf(name), f.encoded)
}

// Restore copies every segment of a store into a tenant's folder: also the later ones, which
// know who read the restored facts afterwards. One that is damaged stays behind, and leaves a gap.
// data may also be the folder of a stopped member.
func Restore(ctx context.Context, data bucket.Bucket, into bucket.Folder) error {
	// This comes first, so that a segment which was made of that period takes its place.
	if err := restoreOpenPeriod(ctx, data, into); err != nil {
		return err
	}
	segments, err := listSegments(ctx, data)
	if err != nil {
		return err
	}
	for _, name := range segments {
		f, err := readSegment(ctx, data, name)
		if isDamaged(err) || isGone(err) {
			continue
		}
		if err == nil {
			err = bucket.Write(ctx, into, pathOf(name), f.encoded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreOpenPeriod makes a segment of the period that a member was filling when it stopped.
func restoreOpenPeriod(ctx context.Context, from bucket.Bucket, into bucket.Folder) error {
	data, _, err := readOpenPeriod(ctx, from)
	if err != nil {
		return err
	}
	p := replay(new(Options), data)
	if p == nil || !p.isOpened() {
		return nil
	}
	p.close(p.head.GetTo())
	segment := p.whole(p.head.GetTo())
	frame, err := encodeFrame(segment)
	if err != nil {
		return err
	}
	return bucket.Write(ctx, into, pathOf(nameOf(segment)), frame)
}
