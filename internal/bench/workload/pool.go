package workload

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

const (
	// poolSize is well past a core's own caches, so payloads arrive cold, as real ones do.
	poolSize = 16 << 20
	// MinSize and MaxSize bound a generated payload.
	MinSize, MaxSize = 160, 1 << 20

	// A generated payload has the event's number, stream and subject at fixed places.
	numberAt  = len(`{"event":"`)
	streamAt  = numberAt + len(`0123456789abcdef","stream":"`)
	subjectAt = streamAt + len(`account-0123456","subject":"`)
)

var eventTypes = [...]string{"loan.requested", "loan.scored", "loan.approved", "payment.made", "address.changed"}

// pool is the payloads that events are copied from.
type pool struct {
	data   []byte
	bounds []int
	// stamped payloads are made distinct by their event's number.
	stamped bool
}

func newPool(o Options) (pool, error) {
	if o.Corpus != "" {
		return readCorpus(o.Corpus, o.Seed)
	}
	if o.Size < MinSize || o.Size > MaxSize {
		return pool{}, fmt.Errorf("the payload size is %d, and must be from %d to %d", o.Size, MinSize, MaxSize)
	}
	return generate(o, poolSize), nil
}

func (p *pool) count() int { return len(p.bounds) - 1 }

func (p *pool) add(payload []byte) {
	p.data = append(p.data, payload...)
	p.bounds = append(p.bounds, len(p.data))
}

func (p *pool) appendPayload(to []byte, n uint64, stream, subject string) (_ []byte, eventType string) {
	i := n % uint64(p.count())
	start := len(to)
	to = append(to, p.data[p.bounds[i]:p.bounds[i+1]]...)
	if p.stamped {
		var number [8]byte
		binary.BigEndian.PutUint64(number[:], n)
		hex.Encode(to[start+numberAt:], number[:])
		copy(to[start+streamAt:], stream)
		copy(to[start+subjectAt:], subject)
	}
	return to, eventTypes[i%uint64(len(eventTypes))]
}

// readCorpus shuffles the lines, so that a short run sees every file.
func readCorpus(dir string, seed uint64) (pool, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return pool{}, err
	}
	var lines [][]byte
	for _, file := range files {
		if !slices.Contains([]string{".jsonl", ".ndjson"}, filepath.Ext(file.Name())) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return pool{}, err
		}
		for line := range bytes.Lines(text) {
			line = bytes.TrimSpace(line)
			if len(line) > 0 {
				lines = append(lines, line)
			}
		}
	}
	if len(lines) == 0 {
		return pool{}, fmt.Errorf("%s has no .jsonl or .ndjson file with a line in it", dir)
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	p := pool{bounds: []int{0}}
	for _, line := range lines {
		p.add(line)
	}
	return p, nil
}

// generate makes at least total bytes of payloads.
func generate(o Options, total int) pool {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], o.Seed)
	noise := rand.NewChaCha8(seed)
	random := rand.New(noise)
	p := pool{data: make([]byte, 0, total+o.Size), bounds: []int{0}, stamped: true}
	payload := make([]byte, o.Size)
	for len(p.data) < total {
		if o.Incompressible {
			_, _ = noise.Read(payload)
		} else {
			payload = appendJSON(payload[:0], random, eventTypes[p.count()%len(eventTypes)], o.Size)
		}
		p.add(payload)
	}
	return p
}

var words = [...]string{
	"account", "advance", "agreed", "annual", "applicant", "balance", "branch", "charge", "checked", "credit",
	"customer", "deposit", "document", "employer", "estimate", "guarantee", "income", "interest", "limit", "monthly",
	"mortgage", "officer", "overdue", "pending", "property", "received", "renewal", "reviewed", "salary", "statement",
	"transfer", "verified",
}

// appendJSON writes an object of exactly size bytes: a header, as many line
// items as fit, and a note that takes up the rest.
func appendJSON(to []byte, r *rand.Rand, eventType string, size int) []byte {
	const middle, end = `],"note":"`, `"}`
	word := func() string { return words[r.IntN(len(words))] }
	to = fmt.Appendf(to, `{"event":"%016x","stream":"`+streamFormat+`","subject":"`+subjectFormat+`","type":%q,"items":[`, 0, 0, 0, eventType)
	for comma := ""; ; comma = "," {
		item := fmt.Sprintf(`%s{"reference":"%016x%08x","booked_at":"2026-%02d-%02dT%02d:%02d:%02dZ","amount":%d.%02d,"currency":"EUR","description":"%s %s %s"}`,
			comma, r.Uint64(), r.Uint32(), 1+r.IntN(12), 1+r.IntN(28), r.IntN(24), r.IntN(60), r.IntN(60), r.IntN(100_000), r.IntN(100), word(), word(), word())
		if len(to)+len(item)+len(middle)+len(end) > size {
			break
		}
		to = append(to, item...)
	}
	for to = append(to, middle...); len(to) < size; {
		to = append(append(to, word()...), ' ')
	}
	return append(to[:size-len(end)], end...)
}
