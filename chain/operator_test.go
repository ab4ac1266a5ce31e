package chain_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	epoch    = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	ledgerID = chain.LedgerID([]byte("0123456789abcdef"))
	service  = chain.Principal{Name: "loans", Source: entryv1.Source_SOURCE_TOKEN}
)

// An operator holds the signing key, and writes whatever chain it likes. All
// that it makes is the same on every run.
type operator struct {
	signer  note.Signer
	key     string
	entries []*chain.Entry
	blobs   chain.BlobNumber
	opened  map[chain.BlobNumber]*chain.Opened

	format  uint32
	streams map[string]chain.BlobRef
	// wholes opens each payload with parts, by the number of its remainder.
	wholes map[chain.BlobNumber]*chain.Opened
}

func newOperator() *operator { return newOperatorOf(1) }

func newOperatorOf(format uint32) *operator {
	o := &operator{
		format: format, streams: map[string]chain.BlobRef{},
		opened: map[chain.BlobNumber]*chain.Opened{}, wholes: map[chain.BlobNumber]*chain.Opened{},
	}
	o.rekey("example.org/ledger")
	opening := &entryv1.Opening{LedgerId: ledgerID[:], Origin: o.signer.Name(), Key: o.key}
	o.record(&entryv1.Record{Kind: &entryv1.Record_Opening{Opening: opening}})
	return o
}

func seed(label string) []byte {
	digest := chain.DigestOf([]byte(label))
	return digest[:]
}

func keyPair(name, label string) (note.Signer, string) {
	secret, key, err := note.GenerateKey(bytes.NewReader(seed(label)), name)
	return must(note.NewSigner(must(secret, err))), key
}

func (o *operator) rekey(origin string) { o.signer, o.key = keyPair(origin, origin) }

func (o *operator) blob(content string, sharing chain.Sharing) chain.BlobRef {
	o.blobs++
	salt := chain.Salt(seed(fmt.Sprint("salt ", o.blobs)))
	o.opened[o.blobs] = &chain.Opened{Salt: salt[:], Content: []byte(content)}
	id := chain.BlobID{Number: o.blobs, KeyCheck: binary.BigEndian.Uint64(seed(fmt.Sprint("check ", o.blobs)))}
	return chain.BlobRef{BlobID: id, Claim: salt.Claim(chain.DigestOf([]byte(content))), Sharing: sharing}
}

func (o *operator) add(e *chain.Entry) *chain.Entry {
	e.Seq, e.Principal = chain.Seq(len(o.entries)), service
	e.Format = o.format
	e.RecordedAt = epoch.Add(time.Duration(e.Seq) * time.Second).UnixNano()
	o.entries = append(o.entries, e)
	return e
}

func (o *operator) fact(stream string) *chain.Fact {
	f := chain.Fact{ID: fmt.Sprint("id-", len(o.entries)), Stream: stream, Type: "noted", Revision: 1}
	for _, e := range slices.Backward(o.entries) {
		if e.Fact.Stream == stream {
			f.Revision = e.Fact.Revision + 1
			break
		}
	}
	f.Payload = o.blob("payload of "+f.ID, chain.Own)
	return &o.add(&chain.Entry{Fact: f}).Fact
}

func (o *operator) facts(n int) *operator {
	for i := range n {
		o.fact(fmt.Sprint("loan-", i%2))
	}
	return o
}

func (o *operator) record(r *entryv1.Record) uint64 {
	return uint64(o.add(&chain.Entry{Record: r}).Seq)
}

func (o *operator) erase(seqs ...chain.Seq) *entryv1.Erasure {
	erasure := &entryv1.Erasure{Target: entryv1.Target_TARGET_FACTS, DecidedBy: service.Proto()}
	for _, seq := range seqs {
		erased := &entryv1.Erased{Seq: uint64(seq), Record: !o.entries[seq].IsFact()}
		for _, id := range o.entries[seq].OwnBlobs() {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		erasure.Entries = append(erasure.Entries, erased)
	}
	o.record(&entryv1.Record{Kind: &entryv1.Record_Erasure{Erasure: erasure}})
	return erasure
}

func (o *operator) complete(erasure uint64) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Completion{Completion: &entryv1.Completion{Erasure: erasure, Stores: []string{"local"}}}})
}

func (o *operator) hold(h *entryv1.Hold) uint64 {
	return o.record(&entryv1.Record{Reason: o.blob("case 7", chain.Own).Proto(), Kind: &entryv1.Record_Hold{Hold: h}})
}

func (o *operator) release(hold uint64) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: hold}}})
}

func (o *operator) keep(seconds uint64) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Retention{Retention: &entryv1.Retention{Policy: "tax", Type: "noted", KeepForSeconds: seconds}}})
}

func (o *operator) expire(ref chain.BlobRef) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Expiry{Expiry: &entryv1.Expiry{Blobs: []*entryv1.BlobRef{ref.Proto()}}}})
}

// restore keeps the first size entries, and goes on under another origin.
func (o *operator) restore(size int, origin string) *entryv1.Restoration {
	last := o.publish().signed
	o.entries = o.entries[:size]
	r := &entryv1.Restoration{Checkpoint: o.publish().signed, LastCheckpoint: last, FirstBlob: uint64(o.blobs) + 1}
	o.rekey(origin)
	r.Origin, r.Key = origin, o.key
	o.record(&entryv1.Record{Kind: &entryv1.Record_Restoration{Restoration: r}})
	return r
}

// publish numbers, links and signs the entries as they stand.
func (o *operator) publish() *published {
	p := new(published)
	var previous chain.Hash
	for i, e := range o.entries {
		e.Seq, e.Previous = chain.Seq(i), previous
		p.entries = append(p.entries, must(e.Append(nil)))
		previous = chain.HashEntry(p.entries[i])
	}
	return o.sign(p)
}

// sign signs p's entries, whatever they are.
func (o *operator) sign(p *published) *published {
	size := len(p.entries)
	root := must(tlog.TreeHash(int64(size), p.hashes()))
	p.signed = must(chain.Checkpoint{Origin: o.signer.Name(), Size: chain.Seq(size), Root: root}.Sign(o.signer))
	return p
}

// A published chain is a [chain.Source] that comes in small batches.
type published struct {
	entries [][]byte
	signed  []byte
	// unlisted hides its erasures from the verifier's first pass.
	unlisted bool
	read     int
}

// hashes builds the tree with tlog alone, so that it checks [chain.Tree].
func (p *published) hashes() tlog.HashReader {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for i, encoded := range p.entries {
		stored = append(stored, must(tlog.StoredHashes(int64(i), encoded, reader))...)
	}
	return reader
}

func (p *published) Checkpoint() []byte { return p.signed }

func (p *published) Shreddings(context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for _, encoded := range p.entries {
			if e, err := chain.Decode(encoded); err == nil && e.IsShredding() && !p.unlisted && !yield(encoded, nil) {
				return
			}
		}
	}
}

func (p *published) Entries(_ context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		for batch := range slices.Chunk(p.entries[from:], 7) {
			if p.read += len(batch); !yield(batch, nil) {
				return
			}
		}
	}
}

func (p *published) export() []byte {
	var file bytes.Buffer
	must(0, chain.WriteExport(context.Background(), &file, p, func(chain.Seq) {}))
	return file.Bytes()
}

func (p *published) prove(seqs ...chain.Seq) *chain.Proof {
	proof := chain.NewProof()
	for _, seq := range seqs {
		must(0, proof.Add(seq, slices.Clone(p.entries[seq]), p.signed, chain.Seq(len(p.entries)), p.hashes()))
	}
	return proof
}

// cosign adds a witness's line as C2SP tlog-cosignature describes it, and returns the witness's key.
func (p *published) cosign(name string) string {
	secret := ed25519.NewKeyFromSeed(seed(name))
	public := append([]byte{4}, secret[ed25519.SeedSize:]...)
	key := fmt.Sprintf("%s+%08x+%s", name, 0, base64.StdEncoding.EncodeToString(public))
	id := must(chain.ParseWitness(key)).KeyHash()
	text, _, _ := bytes.Cut(p.signed, []byte("\n\n"))
	signature := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, id), uint64(witnessedAt.Unix()))
	signature = append(signature, ed25519.Sign(secret, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s\n", witnessedAt.Unix(), text))...)
	p.signed = fmt.Appendf(p.signed, "— %s %s\n", name, base64.StdEncoding.EncodeToString(signature))
	return fmt.Sprintf("%s+%08x+%s", name, id, base64.StdEncoding.EncodeToString(public))
}

var witnessedAt = epoch.Add(time.Hour)

func verify(v chain.Verifier, source chain.Source) (summary chain.Summary, findings []chain.Finding) {
	v.Report = func(f chain.Finding) { findings = append(findings, f) }
	summary = must(v.Verify(context.Background(), source))
	if summary.Findings != uint64(len(findings)) || (summary.Trust == nil) == (len(findings) == 0) {
		panic(fmt.Sprintf("the summary %+v does not fit the findings %v", summary, findings))
	}
	return summary, findings
}
