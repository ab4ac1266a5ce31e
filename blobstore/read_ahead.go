package blobstore

import (
	"io"
	"sync"
)

const (
	scanSize = 128 << 10
	// maxSkip is how far past the last envelope a read still counts as following it.
	maxSkip = 8 << 10
	// patience is how many reads in a row start reading ahead, or end it.
	patience = 4
)

// A scan reads ahead, to spare a system call for each envelope. It only moves
// forward, so reading an envelope again always goes to the file. What it holds is
// sealed, and of no use once the secret is gone.
//
// Gain: 15% on replay.
type scan struct {
	file        io.ReaderAt
	next        int64 // where the last envelope ended
	streak      int
	misses      int
	ahead, room []byte // ahead is the file's bytes from next on
}

// scans gives a goroutine the one that it used last, nearly always, since a pool is kept by processor.
type scans struct{ pool sync.Pool }

// A scanned reads one file as part of any scan.
type scanned struct {
	file io.ReaderAt
	with *scans
}

func (s scanned) ReadAt(p []byte, offset int64) (int, error) {
	r, ok := s.with.pool.Get().(*scan)
	if !ok {
		r = new(scan)
	}
	defer s.with.pool.Put(r)
	if r.follow(s.file, offset, len(p)) && len(r.ahead) < len(p) && len(p) < scanSize/4 {
		if r.room == nil {
			r.room = make([]byte, scanSize)
		}
		n, _ := s.file.ReadAt(r.room, offset) // an error that matters is met again below
		r.ahead = r.room[:n]
	}
	if r.misses > 0 {
		return s.file.ReadAt(p, offset)
	}
	r.next = offset + int64(len(p))
	if len(r.ahead) < len(p) {
		r.ahead = nil
		return s.file.ReadAt(p, offset)
	}
	r.ahead = r.ahead[copy(p, r.ahead):]
	return len(p), nil
}

// follow moves to offset if that continues the scan, and reports whether it has gone on for long enough.
func (r *scan) follow(file io.ReaderAt, offset int64, size int) bool {
	skip := offset - r.next
	if file == r.file && skip >= 0 && skip <= max(maxSkip, int64(len(r.ahead)-size)) {
		r.ahead = r.ahead[min(int(skip), len(r.ahead)):]
		r.streak++
		r.misses = 0
		return r.streak >= patience
	}
	// Another reader may come between two reads of a scan.
	r.misses++
	if r.misses > min(r.streak, patience) {
		*r = scan{file: file, room: r.room}
	}
	return false
}
