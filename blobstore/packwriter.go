package blobstore

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	writeSize = 256 << 10
	// maxPut is how many records are placed at a time, which bounds the memory of a Flush.
	maxPut = 1 << 16
)

// A packWriter appends to one pack. Each run starts new packs, so nothing is
// ever written after what a crash may have torn.
type packWriter struct {
	id   packID
	file *durable.File
	size int64 // how much is synced
}

func (w *packWriter) close() (err error) {
	if w.file != nil {
		err = w.file.Close()
	}
	*w = packWriter{}
	return err
}

// put makes records durable. One that has a location already, as after a
// crash, is not stored twice.
func (p *packs) put(records []record) error {
	for len(records) > maxPut {
		if err := p.putSome(records[:maxPut]); err != nil {
			return err
		}
		records = records[maxPut:]
	}
	return p.putSome(records)
}

func (p *packs) putSome(records []record) error {
	placed := make([]placement, 0, len(records))
	own, shared := make([]record, 0, len(records)), []record(nil)
	for _, r := range records {
		if at, ok := p.locate(r.number()); ok && p.holds(r.number(), at) == nil {
			placed = append(placed, placement{r.number(), at})
		} else if r.flags().sharing() == chain.Own {
			own = append(own, r)
		} else {
			shared = append(shared, r)
		}
	}
	// What was written is placed even after a failure, so that trying again on
	// a full disk does not fill it with copies.
	placed, err := p.append(&p.own, placed, own)
	if err == nil {
		placed, err = p.append(&p.shared, placed, shared)
	}
	return errors.Join(err, p.place(placed))
}

// holds makes sure that a location leads to a blob's record. It takes the
// tier's word for it, since appends would wait for an answer.
func (p *packs) holds(number chain.BlobNumber, at location) error {
	if _, away := p.away[at.pack]; away {
		return nil
	}
	_, err := p.get(number)
	return err
}

// append writes and syncs records, and adds their places to placed.
func (p *packs) append(w *packWriter, placed []placement, records []record) ([]placement, error) {
	for len(records) > 0 {
		if err := p.ready(w); err != nil {
			return placed, err
		}
		before := len(placed)
		end, n := w.size, 0
		for ; n < len(records) && end < packSize; n++ {
			r := records[n]
			placed = append(placed, placement{r.number(), location{w.id, uint32(end), uint32(len(r)), r.flags()}})
			end += int64(len(r))
		}
		if err := w.write(records[:n], end); err != nil {
			return placed[:before], errors.Join(err, p.abandon(w))
		}
		p.usage[w.id].size, records = end, records[n:]
	}
	return placed, nil
}

func (p *packs) ready(w *packWriter) error {
	if w.file != nil && w.size < packSize {
		return nil
	}
	if err := w.close(); err != nil {
		return err
	}
	f, err := p.disk.Create(p.path(p.last + 1))
	if err != nil {
		return err
	}
	p.last++
	*w, p.usage[p.last] = packWriter{id: p.last, file: f}, &usage{}
	if err := p.disk.SyncDir(p.dir); err != nil {
		return errors.Join(err, p.abandon(w))
	}
	return nil
}

func (w *packWriter) write(records []record, end int64) error {
	buffer, offset := make([]byte, 0, min(end-w.size, writeSize)), w.size
	for i, r := range records {
		buffer = append(buffer, r...)
		if i+1 == len(records) || len(buffer)+len(records[i+1]) > cap(buffer) {
			if _, err := w.file.WriteAt(buffer, offset); err != nil {
				return err
			}
			buffer, offset = buffer[:0], offset+int64(len(buffer))
		}
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.size = end
	return nil
}

// abandon leaves a pack whose last write failed, and gives that room back.
func (p *packs) abandon(w *packWriter) error {
	id, size := w.id, w.size
	err := errors.Join(w.file.Truncate(size), w.close())
	if size == 0 {
		delete(p.usage, id)
		err = errors.Join(err, p.disk.Remove(p.path(id)))
	}
	return err
}
