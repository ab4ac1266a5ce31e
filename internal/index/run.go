package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"path/filepath"
	"sort"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// A run's file holds, in little-endian order:
//
//	postings  12 bytes each: the term, and the seq's offset from the start of the span
//	filter    8-byte words of a Bloom filter, in which a term sets five bits of one word
//	trailer
const (
	runVersion   = 1
	postingSize  = 12
	termsPerWord = 4
	runName      = "%012d-%012d.run"
)

type trailer struct {
	Ledger                 chain.LedgerID
	From, To               chain.Seq
	Postings, Terms, Words uint64
	Version                uint32
	CRC                    uint32 // CRC-32C of all that comes before it
}

var (
	trailerSize = binary.Size(trailer{})
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)

	errBadRun = errors.New("not a sound run of this ledger")
)

type run struct {
	Span
	file             durable.Mapping
	postings, filter []byte
	terms            uint64
}

func (x *Index) path(s Span) string { return filepath.Join(x.dir, fmt.Sprintf(runName, s.From, s.To)) }

// openRun checks the file's shape, and leaves its checksum to intact.
func (x *Index) openRun(span Span) (_ *run, err error) {
	f, err := x.disk.Open(x.path(span), true)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil || size < int64(trailerSize) {
		return nil, errors.Join(err, errBadRun)
	}
	file, err := f.Map(int(size))
	if err != nil {
		return nil, err
	}
	var t trailer
	body := uint64(len(file) - trailerSize)
	if binary.Read(bytes.NewReader(file[body:]), binary.LittleEndian, &t) != nil ||
		t.Version != runVersion || t.Ledger != x.ledger || (Span{t.From, t.To}) != span ||
		t.Words == 0 || max(t.Postings, t.Words) > body || t.Postings*postingSize+t.Words*8 != body {
		return nil, errors.Join(errBadRun, file.Close())
	}
	split := t.Postings * postingSize
	return &run{Span: span, file: file, postings: file[:split], filter: file[split:body], terms: t.Terms}, nil
}

func (r *run) intact() bool {
	end := len(r.file) - 4
	return crc32.Checksum(r.file[:end], castagnoli) == binary.LittleEndian.Uint32(r.file[end:])
}

// filterBits picks the word by the term's top bits, so that a sorted run fills its filter in order.
func filterBits(term Term, filter []byte) (word []byte, mask uint64) {
	index, _ := bits.Mul64(uint64(term), uint64(len(filter)/8))
	return filter[index*8:], 1<<(term&63) | 1<<(term>>6&63) | 1<<(term>>12&63) | 1<<(term>>18&63) | 1<<(term>>24&63)
}

func (r *run) mayHave(term Term) bool {
	word, mask := filterBits(term, r.filter)
	return binary.LittleEndian.Uint64(word)&mask == mask
}

func (r *run) len() int { return len(r.postings) / postingSize }

func (r *run) at(i int) Posting {
	b := r.postings[i*postingSize:][:postingSize]
	return Posting{Term(binary.LittleEndian.Uint64(b)), r.From + chain.Seq(binary.LittleEndian.Uint32(b[8:]))}
}

func (p Posting) before(q Posting) bool { return p.Term < q.Term || p.Term == q.Term && p.Seq < q.Seq }

// search returns the place of the first posting that is not before p.
func (r *run) search(p Posting) int {
	return sort.Search(r.len(), func(i int) bool { return !r.at(i).before(p) })
}

func (r *run) find(seqs []chain.Seq, term Term, in Span, reverse bool, limit int) []chain.Seq {
	var i, step int
	if reverse {
		i = r.search(Posting{term, in.To}) - 1
		step = -1
	} else {
		i = r.search(Posting{term, in.From})
		step = 1
	}
	for ; i >= 0 && i < r.len() && len(seqs) < limit; i += step {
		p := r.at(i)
		if p.Term != term || p.Seq < in.From || p.Seq >= in.To {
			break
		}
		seqs = append(seqs, p.Seq)
	}
	return seqs
}

// audit reports whether find would reach every posting.
func (r *run) audit(use func(Posting)) bool {
	for i := range r.len() {
		p := r.at(i)
		if p.Seq >= r.To || !r.mayHave(p.Term) || i > 0 && p.before(r.at(i-1)) {
			return false
		}
		use(p)
	}
	return true
}

// A runWriter takes postings in order, and keeps its first error for the end.
type runWriter struct {
	file    *durable.File
	buffer  []byte
	filter  []byte
	trailer trailer
	last    Term
	written int64
	crc     uint32
	err     error
}

// writeRun writes the postings that fill gives, which have at most so many terms.
func (x *Index) writeRun(span Span, terms uint64, fill func(*runWriter) error) (*run, error) {
	err := x.disk.Replace(x.path(span), func(f *durable.File) error {
		words := terms/termsPerWord + 1
		w := &runWriter{
			file: f, buffer: make([]byte, 0, postingSize<<14), filter: make([]byte, words*8),
			trailer: trailer{Ledger: x.ledger, From: span.From, To: span.To, Words: words, Version: runVersion},
		}
		if err := fill(w); err != nil {
			return err
		}
		return w.finish()
	})
	if err != nil {
		return nil, err
	}
	return x.openRun(span)
}

func (w *runWriter) add(term Term, offset uint32) {
	w.trailer.Postings++
	if term != w.last || w.trailer.Terms == 0 {
		word, mask := filterBits(term, w.filter)
		binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|mask)
		w.last = term
		w.trailer.Terms++
	}
	w.buffer = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(w.buffer, uint64(term)), offset)
	if len(w.buffer) == cap(w.buffer) {
		w.write(w.buffer)
		w.buffer = w.buffer[:0]
	}
}

func (w *runWriter) write(b []byte) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(b, w.written)
	}
	w.written += int64(len(b))
	w.crc = crc32.Update(w.crc, castagnoli, b)
}

func (w *runWriter) finish() error {
	w.write(w.buffer)
	w.write(w.filter)
	b, err := binary.Append(nil, binary.LittleEndian, w.trailer)
	if err != nil {
		return err
	}
	b = b[:len(b)-4]
	w.write(binary.LittleEndian.AppendUint32(b, crc32.Update(w.crc, castagnoli, b)))
	return w.err
}
