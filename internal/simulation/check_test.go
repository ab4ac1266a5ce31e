package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// check holds an open ledger against all that its callers were told.
func (w *world) check() {
	w.observe()
	w.checkpoint()
	for _, c := range w.signed {
		root, err := tlog.TreeHash(int64(c.Size), w.l)
		w.require(err == nil && root == c.Root, "the checkpoint of size %d belongs to another history: %v", c.Size, err)
	}
	for seq := range w.holds {
		w.require(slices.ContainsFunc(w.l.Standing().Holds(), func(e *chain.Entry) bool { return e.Seq == seq }), "hold %d is gone", seq)
	}
	for _, u := range w.uploads {
		if !u.cited && time.Now().Before(u.expires) {
			_, r, err := w.l.Download(u.claim)
			w.must(err)
			content, err := io.ReadAll(r)
			w.require(errors.Join(err, r.Close()) == nil && bytes.Equal(content, u.content), "an upload reads wrong: %v", err)
		}
	}
	source, err := w.l.Source()
	w.must(err)
	var findings []chain.Finding
	_, err = source.VerifyDeep(ctx, chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, f) }})
	w.require(err == nil && findings == nil, "verifying found %v, %v", findings, err)
	w.checkStore()
}

// observe reads the whole ledger, checks it, and learns the outcome of calls that failed.
func (w *world) observe() {
	synctest.Wait()
	var entries []*lacunav1.Entry
	req := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{All: true}, Payloads: true, Context: true}
	w.must(w.l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
		entries = append(entries, page.GetEntries()...)
		return nil
	}))
	for seq := range w.seen {
		w.require(int(seq) < len(entries), "entry %d is lost", seq)
	}
	for _, e := range entries {
		f := w.byID[e.GetId()]
		w.require((f != nil) == (e.GetKind() == "fact"), "nobody sent entry %d", e.GetSeq())
		if w.place(f, chain.Seq(e.GetSeq()), chain.Hash(e.GetHash())); f != nil {
			w.checkFact(f, e)
		}
	}
	for _, batch := range w.batches {
		w.require(!slices.ContainsFunc(batch, func(f *fact) bool { return (f.seq == 0) != (batch[0].seq == 0) }), "the batch of %s landed in part", batch[0].GetId())
	}
	w.checkErasures(entries)
}

// place notes that a caller was shown an entry, which from then on may never change.
func (w *world) place(f *fact, seq chain.Seq, hash chain.Hash) {
	before, known := w.seen[seq]
	w.require(!known || before == hash, "entry %d has changed", seq)
	if w.seen[seq] = hash; f == nil || f.seq == seq {
		return
	}
	w.require(f.seq == 0 && !f.refused, "%s was refused or is at %d, and is now at %d", f.GetId(), f.seq, seq)
	f.seq = seq
	e, err := w.l.Entry(seq)
	w.must(err)
	digest := chain.DigestOf(f.content)
	f.telltales = append(f.telltales, digest[:])
	for ref := range e.Blobs() {
		if blob, err := w.l.Content(e, ref); err == nil && ref.Sharing == chain.Own {
			f.secrets, f.telltales = append(f.secrets, w.secret(ref.Number)), append(f.telltales, blob.Salt[:])
		}
	}
}

func (w *world) checkFact(f *fact, e *lacunav1.Entry) {
	if e.GetErased() != nil {
		w.require(f.doomed, "fact %d is erased, and no plan showed it", f.seq)
		w.require(e.GetPayload().GetData() == nil && e.GetView().GetData() == nil && e.GetSubjects()[0].GetName() == "", "erased fact %d shows content", f.seq)
		f.erased = true
		return
	}
	w.require(!f.erased, "fact %d was erased, and is back", f.seq)
	w.require(bytes.Equal(e.GetPayload().GetData(), f.content) && bytes.Equal(e.GetView().GetData(), f.GetView()) &&
		e.GetSubjects()[0].GetName() == f.GetSubjects()[0] && e.GetActor().GetName() == f.GetActor(), "fact %d reads wrong: %v", f.seq, e.GetSubjects())
}

// checkErasures demands that each erasure took exactly the facts of one plan.
func (w *world) checkErasures(entries []*lacunav1.Entry) {
	for _, e := range entries {
		order := e.GetRecord().GetErasure()
		if order == nil {
			if seq := e.GetRecord().GetCompletion().GetErasure(); seq != 0 {
				for _, erased := range entries[seq].GetRecord().GetErasure().GetEntries() {
					w.byID[entries[erased.GetSeq()].GetId()].scrubbed = true
				}
			}
			continue
		}
		var took []*fact
		for _, erased := range order.GetEntries() {
			took = append(took, w.byID[entries[erased.GetSeq()].GetId()])
		}
		w.require(slices.ContainsFunc(w.orders, func(plan []*fact) bool { return slices.Equal(plan, took) }), "erasure %d matches no plan", e.GetSeq())
	}
}

// checkSettled demands what is due once the faults have ended.
func (w *world) checkSettled() {
	status := w.l.Status()
	w.require(status.Unwritable == nil && status.Unapplied == 0, "the ledger has not caught up: %+v", status)
	w.require(len(w.l.Standing().Incomplete()) == 0, "erasures %v stay incomplete", w.l.Standing().Incomplete())
	recorded := w.checkFiles()
	for _, f := range w.facts {
		w.require(!f.erased || f.recorded || recorded[f.seq], "the deletion ledger has no line for fact %d", f.seq)
	}
}

// mayStayUnsynced matches what nothing relies on: the journal's zeros, and the
// keys' note of the chain's length. The removal of a file that is left over may too.
var mayStayUnsynced = regexp.MustCompile(`/journal\.[01]$|^life-\d+/keys/pair$`)

func (w *world) checkSynced() {
	synctest.Wait()
	for _, path := range w.disk.Unsynced() {
		_, err := os.Stat(filepath.Join(w.root, path))
		leftOver := err != nil && (strings.HasSuffix(path, ".pack") || strings.HasSuffix(path, ".run") || filepath.Base(path) == "creating")
		w.require(leftOver || mayStayUnsynced.MatchString(path), "%s is not synced", path)
	}
}

// secret reads the keyring as docs/storage.md lays it out.
func (w *world) secret(number chain.BlobNumber) []byte {
	keyring, err := os.ReadFile(filepath.Join(w.options().KeysDir, fmt.Sprintf("keyring.%06d", number>>22)))
	w.must(err)
	return slices.Clone(keyring[number%(1<<22)*32:][:32])
}

// checkNoStraySecret runs straight after recovery, when no secret is on lease.
func (w *world) checkNoStraySecret() {
	cited := map[chain.BlobNumber]bool{}
	for e, err := range w.l.Entries(ctx, 0, w.l.Size()) {
		w.must(err)
		for ref := range e.Blobs() {
			cited[ref.Number] = true
		}
	}
	large, err := filepath.Glob(filepath.Join(w.options().Dir, "blobs", "large", "*", "*"))
	w.must(err)
	for _, path := range large {
		var number chain.BlobNumber
		_, err := fmt.Sscan(filepath.Base(path), &number)
		w.must(err)
		w.require(cited[number] || !w.l.Blobs().HasSecret(number), "upload %d has no entry, and can still be opened", number)
	}
}

// checkFiles searches every file for what must be in none, and returns the facts in the deletion ledger.
func (w *world) checkFiles() (recorded map[chain.Seq]bool) {
	recorded = map[chain.Seq]bool{}
	if segments, _ := os.ReadDir(w.deletionLedgerDir()); len(segments) > 0 {
		for reading, err := range deletionledger.Read(w.deletionLedgerDir()) {
			w.must(err)
			recorded[reading.Line.Fact] = true
		}
	}
	// By their first eight bytes: salts, digests and scrubbed secrets; shredded secrets; all secrets.
	nowhere, notInLedger, onlyInKeys := map[[8]byte]*fact{}, map[[8]byte]*fact{}, map[[8]byte]*fact{}
	for _, f := range w.facts {
		w.require(f.seq == 0 || !recorded[f.seq] || f.doomed, "the deletion ledger says that fact %d was removed", f.seq)
		for _, telltale := range f.telltales {
			nowhere[[8]byte(telltale)] = f
		}
		for _, secret := range f.secrets {
			if onlyInKeys[[8]byte(secret)] = f; f.scrubbed || f.seq != 0 && recorded[f.seq] {
				nowhere[[8]byte(secret)] = f
			} else if f.shredded {
				notInLedger[[8]byte(secret)] = f
			}
		}
	}
	w.must(filepath.WalkDir(w.root, func(path string, d fs.DirEntry, err error) error {
		inLedger := strings.HasPrefix(path+"/", w.home()+"/")
		if err == nil && !inLedger && strings.HasPrefix(d.Name(), "life-") {
			return fs.SkipDir // the folders that a restore replaces count as lost
		} else if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		w.require(!bytes.Contains(content, []byte(mark)), "%s holds content", path)
		if f := search(content, nowhere); f != nil {
			w.require(false, "%s holds a salt, digest or scrubbed secret of fact %d", path, f.seq)
		}
		w.require(!inLedger || search(content, notInLedger) == nil, "%s holds a shredded secret", path)
		w.require(strings.Contains(path, "/keys/") || search(content, onlyInKeys) == nil, "%s holds a secret", path)
		return err
	}))
	return recorded
}

func search(content []byte, needles map[[8]byte]*fact) *fact {
	var starts [1 << 16]bool
	for needle := range needles {
		starts[int(needle[0])<<8|int(needle[1])] = true
	}
	for i := 0; i+8 <= len(content); i++ {
		if starts[int(content[i])<<8|int(content[i+1])] {
			if f := needles[[8]byte(content[i:])]; f != nil {
				return f
			}
		}
	}
	return nil
}
