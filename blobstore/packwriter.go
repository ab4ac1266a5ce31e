package blobstore

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	writeSize = 256 << 10
	// maxPut is how many envelopes are placed at a time, which bounds the memory of a Flush.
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

// put makes envelopes durable. One that has a location already, as after a
// crash, is not stored twice.
func (p *packs) put(envelopes []envelope) error {
	for len(envelopes) > maxPut {
		if err := p.putSome(envelopes[:maxPut]); err != nil {
			return err
		}
		envelopes = envelopes[maxPut:]
	}
	return p.putSome(envelopes)
}

func (p *packs) putSome(envelopes []envelope) error {
	placed := make([]placement, 0, len(envelopes))
	own := make([]envelope, 0, len(envelopes))
	var shared []envelope
	for _, r := range envelopes {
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

// holds makes sure that a location leads to a blob's envelope. It takes the
// tier's word for it, since appends would wait for an answer.
func (p *packs) holds(number chain.BlobNumber, at location) error {
	if _, away := p.away[at.pack]; away {
		return nil
	}
	_, err := p.get(nil, number)
	return err
}

// append writes and syncs envelopes, and adds their places to placed.
func (p *packs) append(w *packWriter, placed []placement, envelopes []envelope) ([]placement, error) {
	for len(envelopes) > 0 {
		if err := p.ready(w); err != nil {
			return placed, err
		}
		before := len(placed)
		end := w.size
		n := 0
		for ; n < len(envelopes) && end < packSize; n++ {
			r := envelopes[n]
			placed = append(placed, placement{r.number(), location{w.id, uint32(end), uint32(len(r)), r.flags()}})
			end += int64(len(r))
		}
		if err := w.write(envelopes[:n], end); err != nil {
			return placed[:before], errors.Join(err, p.abandon(w))
		}
		p.usage[w.id].size = end
		envelopes = envelopes[n:]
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
	*w = packWriter{id: p.last, file: f}
	p.usage[p.last] = &usage{}
	if err := p.disk.SyncDir(p.dir); err != nil {
		return errors.Join(err, p.abandon(w))
	}
	return nil
}

func (w *packWriter) write(envelopes []envelope, end int64) error {
	buffer := make([]byte, 0, min(end-w.size, writeSize))
	offset := w.size
	for i, r := range envelopes {
		buffer = append(buffer, r...)
		if i+1 == len(envelopes) || len(buffer)+len(envelopes[i+1]) > cap(buffer) {
			if _, err := w.file.WriteAt(buffer, offset); err != nil {
				return err
			}
			offset += int64(len(buffer))
			buffer = buffer[:0]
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
	id := w.id
	size := w.size
	err := errors.Join(w.file.Truncate(size), w.close())
	if size == 0 {
		delete(p.usage, id)
		err = errors.Join(err, p.disk.Remove(p.path(id)))
	}
	return err
}
