// Package workload makes the events that every contestant is given.
//
// All that is costly happens once, in [New]. Filling a batch is then a copy of
// each payload, and one allocation for all the ids.
package workload

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Options choose the input.
type Options struct {
	Seed uint64
	// Size is the bytes in each generated payload.
	Size int
	// Streams is the number of streams, and of subjects.
	Streams int
	// Incompressible payloads are random bytes.
	Incompressible bool
	// Hot puts every event in one stream.
	Hot bool
	// RandomIDs are UUIDv4 in place of UUIDv7.
	RandomIDs bool
	// Corpus is a folder of JSON Lines files, whose lines are the payloads.
	Corpus string
}

// Event is one fact. A generated payload repeats stream, subject and type, so
// a peer that stores only payloads loses nothing.
type Event struct {
	ID, Stream, Subject, Type string
	Payload                   []byte
}

// Source gives the events of a workload by number. It is safe for concurrent use.
type Source struct {
	options Options
	pool    pool
	// The names are cut from two strings, which the collector need not look into.
	streams, subjects string
}

const (
	streamFormat  = "account-%07d"
	subjectFormat = "person-%07d"
	maxStreams    = 10_000_000
	idSize        = 36
)

// New prepares a workload.
func New(o Options) (*Source, error) {
	if o.Streams < 1 || o.Streams > maxStreams {
		return nil, fmt.Errorf("the number of streams is %d, and must be from 1 to %d", o.Streams, maxStreams)
	}
	pool, err := newPool(o)
	if err != nil {
		return nil, err
	}
	return &Source{o, pool, names(streamFormat, o.Streams), names(subjectFormat, o.Streams)}, nil
}

func names(format string, count int) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

// MeanSize is the mean bytes in a payload.
func (s *Source) MeanSize() int { return len(s.pool.data) / s.pool.count() }

// Largest is the most bytes of payload in any count events in a row.
func (s *Source) Largest(count int) (most int) {
	p := &s.pool
	offset := func(n int) int { return n/p.count()*len(p.data) + p.bounds[n%p.count()] }
	for first := range p.count() {
		most = max(most, offset(first+count)-offset(first))
	}
	return most
}

// Batch is one caller's reusable room for events.
type Batch struct {
	events        []Event
	payloads, ids []byte
}

// Fill returns count events, from number first on. Their payloads are valid
// until the batch is filled again.
func (s *Source) Fill(b *Batch, first uint64, count int) []Event {
	b.events = slices.Grow(b.events[:0], count)[:count]
	b.payloads = b.payloads[:0]
	b.ids = b.ids[:0]
	now := uint64(time.Now().UnixMilli())
	for i := range b.events {
		b.ids = s.appendID(b.ids, now, first+uint64(i))
	}
	ids := string(b.ids)
	for i := range b.events {
		n := first + uint64(i)
		start := len(b.payloads)
		event := &b.events[i]
		event.ID = ids[i*idSize:][:idSize]
		event.Stream, event.Subject = s.namesOf(n)
		b.payloads, event.Type = s.pool.appendPayload(b.payloads, n, event.Stream, event.Subject)
		event.Payload = b.payloads[start:len(b.payloads):len(b.payloads)]
	}
	return b.events
}

// Feed hands one store the events of a source, each once and in order. It is safe for concurrent use.
type Feed struct {
	source *Source
	taken  atomic.Uint64
}

// Feed returns a feed that begins at event number first.
func (s *Source) Feed(first uint64) *Feed {
	f := &Feed{source: s}
	f.taken.Store(first)
	return f
}

// Next fills the batch with the next count events.
func (f *Feed) Next(b *Batch, count int) []Event {
	return f.source.Fill(b, f.taken.Add(uint64(count))-uint64(count), count)
}

// Taken is the number of the next event.
func (f *Feed) Taken() uint64 { return f.taken.Load() }

// Names counts the streams and subjects of the events that were taken.
func (f *Feed) Names() uint64 {
	subjects := min(f.Taken(), uint64(f.source.options.Streams))
	if f.source.options.Hot {
		return subjects + 1
	}
	return 2 * subjects
}

// namesOf visits every stream once, and from then on picks at random.
func (s *Source) namesOf(n uint64) (stream, subject string) {
	count := uint64(s.options.Streams)
	i := Scatter(n, count)
	if n >= count {
		i = s.random(n).Uint64() % count
	}
	subject = nth(s.subjects, i, count)
	if s.options.Hot {
		i = 0
	}
	return nth(s.streams, i, count), subject
}

func nth(all string, i, count uint64) string {
	width := uint64(len(all)) / count
	return all[i*width:][:width]
}

func (s *Source) random(n uint64) *rand.PCG { return rand.NewPCG(s.options.Seed, n) }

// Scatter is a permutation of the numbers below count that puts neighbours far apart.
func Scatter(n, count uint64) uint64 {
	const prime = 2654435761
	return n % count * prime % count
}

// appendID makes a UUIDv7 with the event's number as its counter (RFC 9562,
// section 6.2, method 1), so that ids rise as those of the usual libraries do.
func (s *Source) appendID(to []byte, millis, n uint64) []byte {
	const variant = 1 << 63
	random := s.random(^n)
	high := millis<<16 | 0x7000 | n>>30&0xfff
	low := variant | n&(1<<30-1)<<32 | random.Uint64()>>32
	if s.options.RandomIDs {
		high = random.Uint64()&^0xf000 | 0x4000
		low = variant | random.Uint64()>>2
	}
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], high)
	binary.BigEndian.PutUint64(id[8:], low)
	to = hex.AppendEncode(to, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		to = hex.AppendEncode(append(to, '-'), group)
	}
	return to
}

// Blob returns size random bytes or, for text, generated events one after another.
func Blob(seed uint64, size int, text bool) []byte {
	return generate(Options{Seed: seed, Size: 1024, Incompressible: !text}, size).data[:size]
}
