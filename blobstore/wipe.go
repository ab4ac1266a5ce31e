package blobstore

import (
	"errors"
	"io"
	"io/fs"

	"github.com/lacuna-ledger/lacuna/chain"
)

// wipe overwrites the sealed bytes of blobs, given in ascending order, and
// then forgets where they were. It keeps the headers, so the pack can be walked.
func (p *packs) wipe(numbers []chain.BlobNumber) error {
	byPack := map[packID][]placement{}
	var nowhere []placement
	for _, number := range numbers {
		if at, ok := p.locate(number); ok && (len(nowhere) == 0 || nowhere[len(nowhere)-1].number != number) {
			byPack[at.pack], nowhere = append(byPack[at.pack], placement{number, at}), append(nowhere, placement{number: number})
		}
	}
	for id, placed := range byPack {
		if err := p.wipeIn(id, placed); err != nil {
			return err
		}
	}
	return p.place(nowhere)
}

func (p *packs) wipeIn(id packID, placed []placement) (err error) {
	f, err := p.disk.Open(p.path(id), false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	header := make(record, headerSize)
	for _, b := range placed {
		if _, err := f.ReadAt(header, int64(b.at.offset)); errors.Is(err, io.EOF) {
			continue
		} else if err != nil {
			return err
		}
		// A damaged location must not cost another blob its bytes.
		if header.number() == b.number && header.length() == int(b.at.length) {
			if err := f.Zero(int64(b.at.offset)+headerSize, int64(b.at.length)-headerSize); err != nil {
				return err
			}
		}
	}
	return f.Sync()
}
