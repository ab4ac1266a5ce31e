package simulation

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ask puts the questions that users ask, once all is still.
func (tr *trial) ask() {
	synctest.Wait()
	for _, s := range tr.subscribers {
		tr.succeeded(s.connect(tr.l))
	}
	synctest.Wait()
	erased, trimmed := tr.askOfFacts("the ledger", tr.l, tr.history, !tr.harmed)
	for _, f := range erased {
		tr.erased[f] = true
	}
	for _, f := range trimmed {
		if !tr.trimmed[f] {
			tr.tally[partsErased]++
		}
		tr.trimmed[f] = true
	}
	for _, subject := range trialSubjects {
		tr.askOfSubject(subject)
	}
	for _, s := range tr.subscribers {
		tr.askOfSubscriber(s)
	}
	tr.askOfSnapshots()
}

func isReadable(e *lacunav1.Entry) bool {
	named := slices.ContainsFunc(e.GetSubjects(), func(name *lacunav1.Name) bool { return name.GetName() != "" })
	return named || e.GetPayload().GetData() != nil || e.GetRemainder().GetData() != nil
}

// askOfFacts reads each fact: is a forgotten one readable, did one go that should have stayed, does one read wrong?
// If the ledger should be whole, each must be readable or erased. It returns the facts that are erased, wholly and partly.
func (tr *trial) askOfFacts(where string, l *ledger.Ledger, facts []*personalFact, whole bool) (erased, trimmed []*personalFact) {
	for _, f := range facts {
		e, err := l.Get(f.seq, query.Include{Payload: true})
		if err != nil {
			tr.require(!whole, "in %s, fact %d does not read: %w", where, f.seq, err)
			continue
		}
		if e.GetRemainder() != nil {
			tr.require(f.partMayGo, "in %s, a part of fact %d is erased, though it was held, kept or not asked for", where, f.seq)
			tr.require(!whole || e.GetRemainder().GetData() != nil, "in %s, fact %d has lost its remainder", where, f.seq)
			trimmed = append(trimmed, f)
		} else if e.GetErased() != nil {
			tr.require(f.mayGo, "in %s, fact %d is erased, though it was held, kept or not asked for", where, f.seq)
			erased = append(erased, f)
		} else {
			tr.require(!whole || e.GetPayload().GetData() != nil, "in %s, fact %d has lost its payload", where, f.seq)
		}
		tr.askOfEntry(where, f, e)
	}
	return erased, trimmed
}

func (tr *trial) askOfEntry(where string, f *personalFact, e *lacunav1.Entry) {
	tr.require(!f.forgotten || !isReadable(e), "an erasure of %s was called complete, and fact %d is readable in %s", f.subject, f.seq, where)
	payload, remainder := e.GetPayload().GetData(), e.GetRemainder().GetData()
	isGuarantor := func(name *lacunav1.Name) bool {
		return name.GetName() != "" && person(name.GetName()) == person(f.guarantor)
	}
	shown := payload != nil || slices.ContainsFunc(e.GetSubjects(), isGuarantor)
	tr.require(!f.partForgotten || !shown, "an erasure of %s was called complete, and her part of fact %d is readable in %s", f.guarantor, f.seq, where)
	if e.GetDamaged() {
		return
	}
	nameless := e.GetStream() == "" && (f.stream == adasStream || tr.harmed)
	right := e.GetId() == f.id && (e.GetStream() == f.stream || nameless) && e.GetType() == f.factType &&
		(payload == nil || bytes.Equal(payload, f.payload)) && (remainder == nil || string(remainder) == guaranteeErased)
	tr.require(right, "in %s, fact %d reads wrong", where, f.seq)
}

// askOfSubject demands that a read which ends well has every retained fact of the subject, if only as damaged.
func (tr *trial) askOfSubject(subject string) {
	listed := map[uint64]bool{}
	otherSpellings := false
	err := tr.l.Read(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: subject}}, func(page *lacunav1.ReadResponse) error {
		otherSpellings = otherSpellings || len(page.GetOtherSpellings()) > 0
		for _, e := range page.GetEntries() {
			listed[e.GetSeq()] = true
		}
		return nil
	})
	if err != nil {
		tr.require(tr.harmed, "with no damage, a read failed: %w", err)
		return
	}
	for _, f := range tr.history {
		due := !tr.erased[f] && (f.subject == subject || f.guarantor == subject && !tr.trimmed[f])
		mentioned := otherSpellings && !f.isFiledUnder(subject)
		tr.require(!due || listed[uint64(f.seq)] || mentioned, "a read of %s ended well, and left out fact %d", subject, f.seq)
	}
}

// askOfSubscriber holds the copy of a subscriber that has no reason to doubt it against the ledger.
func (tr *trial) askOfSubscriber(s *subscriber) {
	tr.tally[toldOfRestore] += s.restores
	s.restores = 0
	tr.require(s.upToDate || s.away || tr.harmed, "with no damage, subscriber %v does not catch up", s)
	if !s.upToDate {
		return
	}
	for seq, e := range s.copies {
		if f := tr.everyFact[e.GetId()]; f != nil {
			tr.askOfEntry("the copy of subscriber "+s.String(), f, e)
			tr.require(!tr.erased[f] || !isReadable(e), "subscriber %v has caught up, and keeps fact %d, which is erased", s, seq)
			tr.require(!tr.trimmed[f] || e.GetPayload().GetData() == nil, "subscriber %v has caught up, and keeps an erased part of fact %d", s, seq)
			tr.require(slices.Contains(tr.history, f), "subscriber %v keeps fact %d, which a restore lost", s, seq)
		}
	}
	for _, f := range tr.history {
		_, sent := s.copies[uint64(f.seq)]
		tr.require(sent || tr.erased[f] || tr.trimmed[f] && s.filter.GetSubject() == f.guarantor || !s.wants(f), "subscriber %v has caught up, and lacks fact %d", s, f.seq)
	}
}

// askOfSnapshots restores the newest snapshot and one other, whenever the store has changed.
func (tr *trial) askOfSnapshots() {
	promised := slices.DeleteFunc(slices.Clone(tr.backups), func(b *backup) bool { return !b.promised })
	if len(promised) == 0 {
		return
	}
	newest, other := promised[len(promised)-1], pick(tr.world, promised)
	now := tr.storeDigest()
	if now == tr.drilled {
		return
	}
	tr.drilled = now
	for _, b := range slices.Compact([]*backup{newest, other}) {
		tr.drill(b)
	}
}

func (tr *trial) storeDigest() [32]byte {
	digest := sha256.New()
	tr.must(filepath.WalkDir(tr.store().Store, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		digest.Write([]byte(path))
		digest.Write(content)
		return err
	}))
	return [32]byte(digest.Sum(nil))
}

// withoutSyncs is for folders that no power cut reaches.
var withoutSyncs = durable.Disk{Intercept: func(op durable.Op, do func() error) error {
	if faultdisk.IsSync(op) {
		return nil
	}
	return do()
}}

func (tr *trial) drill(b *backup) {
	dir := filepath.Join(tr.root, "drill")
	defer os.RemoveAll(dir)
	into := ledger.Options{Dir: filepath.Join(dir, "data"), KeysDir: filepath.Join(dir, "keys"), Tenant: "t", Disk: withoutSyncs, Now: tr.clock}
	_, err := tr.store().Restore(ctx, into, restore.Options{Snapshot: b.ID, Drill: true, AllowDamage: b.Damaged > 0})
	tr.require(err == nil, "snapshot %s succeeded, and does not restore: %w", b.ID, err)
	l, err := ledger.Open(into)
	tr.require(err == nil, "snapshot %s succeeded, and its restored ledger does not open: %w", b.ID, err)
	defer l.Close()
	tr.askOfFacts("a restore of "+b.ID, l, b.history, b.Damaged == 0)
}
