package simulation

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (tr *trial) invent(size int) (*personalFact, *lacunav1.NewFact) {
	tr.sent++
	f := &personalFact{
		id: fmt.Sprint("fact-", tr.sent), stream: pick(tr.world, trialStreams), subject: pick(tr.world, trialSubjects),
		factType: pick(tr.world, []string{"t", "t", "t", "t", keptType}), payload: tr.content(size), appendedAt: tr.clock(),
	}
	return f, &lacunav1.NewFact{Id: f.id, Stream: f.stream, Type: f.factType, Payload: f.payload, Subjects: []string{tr.spell(f.subject)}}
}

// spell returns one of the ways in which people write a name.
func (tr *trial) spell(name string) string {
	return pick(tr.world, []string{name, name, name, name + " ", strings.ToUpper(name)})
}

// guarantee gives a fact a second subject with a personal field.
func (tr *trial) guarantee(f *personalFact, request *lacunav1.NewFact) {
	if other := pick(tr.world, trialSubjects); other != f.subject {
		f.guarantor = other
		f.payload = fmt.Appendf(nil, `{"amount":100,"guarantor":"%s%x"}`, mark, tr.Uint64())
		request.Payload = f.payload
		request.Subjects = append(request.Subjects, tr.spell(other))
		request.Personal = []*lacunav1.PersonalField{{Subject: request.Subjects[1], Pointer: "/guarantor"}}
	}
}

const guaranteeErased = `{"amount":100,"guarantor":null}`

func (tr *trial) submit(facts []*personalFact, batch []*lacunav1.NewFact) {
	receipts, err := tr.l.Append(ctx, who, batch)
	if !tr.succeeded(err) {
		return
	}
	for i, f := range facts {
		f.seq = chain.Seq(receipts[i].GetSeq())
		f.sentAs = batch[i].GetSubjects()
		tr.history = append(tr.history, f)
		tr.everyFact[f.id] = f
	}
	tr.tell("appended %d from seq %d", len(facts), facts[0].seq)
}

func (tr *trial) appendFacts() {
	facts := make([]*personalFact, pick(tr.world, []int{1, 2, 6}))
	batch := make([]*lacunav1.NewFact, len(facts))
	for i := range facts {
		facts[i], batch[i] = tr.invent(small)
		if tr.IntN(3) == 0 {
			tr.guarantee(facts[i], batch[i])
		}
	}
	tr.submit(facts, batch)
}

func (tr *trial) appendUpload() {
	f, request := tr.invent(large)
	uploaded, err := tr.l.Upload(ctx, who, false, time.Hour, func(to io.Writer) error {
		_, err := to.Write(f.payload)
		return err
	})
	if !tr.succeeded(err) {
		return
	}
	request.Payload = nil
	request.PayloadRef = lacunav1.ClaimPrefix + chain.Claim(uploaded.GetClaim()).String()
	tr.submit([]*personalFact{f}, []*lacunav1.NewFact{request})
}

// erase asks for an erasure of the facts that aimsAt picks, and returns the answer, if there is one.
func (tr *trial) erase(req *lacunav1.ErasureRequest, aimsAt func(*personalFact) bool) *lacunav1.ErasePayloadResponse {
	tr.tell("erase %v", req)
	req.Reason = "asked for"
	for _, f := range tr.history {
		f.mayGo = f.mayGo || aimsAt(f) && !tr.protected(f)
	}
	resp, err := tr.eraser.Erase(ctx, who, req, "")
	if isRule(err) {
		tr.tell("refused")
		tr.tally[refusedAsProtected]++
		return nil
	}
	if errors.Is(err, fault.ErrNotFound) || !tr.succeeded(err) {
		return nil
	}
	return resp
}

// erasePerson answers both questions with yes. It returns the answer, and whether that is "complete".
func (tr *trial) erasePerson(req *lacunav1.ErasureRequest, subject string, among []*personalFact) (*lacunav1.ErasePayloadResponse, bool) {
	req.Spellings = lacunav1.Answer_ANSWER_TAKE
	req.Others = lacunav1.Answer_ANSWER_TAKE
	// Where a piece does not open, nothing shows that her values are only in her part.
	goesWhole := func(f *personalFact) bool {
		return slices.Contains(among, f) && (f.subject == subject || f.guarantor == subject && tr.harmed)
	}
	var parts []*personalFact
	for _, f := range among {
		if f.guarantor == subject && !tr.protected(f) {
			parts = append(parts, f)
		}
	}
	resp := tr.erase(req, goesWhole)
	for _, f := range parts {
		f.partMayGo = true
	}
	return resp, resp.GetComplete() && tr.storesAreSettled()
}

func (tr *trial) eraseSubject() {
	subject := pick(tr.world, trialSubjects)
	resp, complete := tr.erasePerson(&lacunav1.ErasureRequest{Subject: tr.spell(subject), SkipHeld: tr.IntN(2) == 0}, subject, tr.history)
	if !complete {
		return
	}
	if resp.GetPlan().GetWithheld() > 0 {
		if seq := resp.GetErasure().GetSeq(); seq != 0 && !resp.GetRepeated() {
			tr.debts = append(tr.debts, debt{seq, subject, slices.Clone(tr.history)})
		}
		return
	}
	tr.tell("complete")
	if tr.harmed {
		tr.tally[completeDespiteDamage]++
	}
	for _, f := range tr.everyFact {
		f.forget(subject)
	}
}

func (tr *trial) eraseRest() {
	if len(tr.debts) == 0 {
		return
	}
	if tr.IntN(2) == 0 {
		tr.releaseHold()
		time.Sleep(keepFor)
	}
	d := pick(tr.world, tr.debts)
	resp, complete := tr.erasePerson(&lacunav1.ErasureRequest{Rest: d.erasure}, d.subject, d.facts)
	if complete && resp.GetPlan().GetWithheld() == 0 {
		tr.tell("complete")
		tr.tally[debtsPaid]++
		for _, f := range d.facts {
			f.forget(d.subject)
		}
	}
}

// storesAreSettled is what the server checks before it passes on that an erasure is complete.
func (tr *trial) storesAreSettled() bool {
	later, err := tr.keeper.Later(ctx)
	return err == nil && len(later) == 0 && tr.keeper.CheckConfigured(ctx) == nil
}

func (tr *trial) eraseOther() {
	target := pick(tr.world, tr.history)
	if tr.IntN(3) == 0 {
		tr.erase(&lacunav1.ErasureRequest{Stream: target.stream, SkipHeld: true}, func(f *personalFact) bool { return f.stream == target.stream })
		return
	}
	tr.erase(&lacunav1.ErasureRequest{Facts: []uint64{uint64(target.seq)}}, func(f *personalFact) bool { return f == target })
}

func (tr *trial) runPolicy() {
	tr.erase(&lacunav1.ErasureRequest{RetentionPolicy: policy}, func(f *personalFact) bool {
		return f.factType == keptType && !tr.clock().Before(f.appendedAt.Add(eraseAfter))
	})
}

func (tr *trial) placeHold() {
	f := pick(tr.world, tr.history)
	held := pick(tr.world, []scope{{stream: f.stream}, {subject: f.subject}, {subject: f.subject}, {fact: f}})
	req := &lacunav1.PlaceHoldRequest{Stream: held.stream}
	if held.subject != "" {
		req.Subject = tr.spell(held.subject)
	}
	if held.fact != nil {
		req.Facts = []uint64{uint64(f.seq)}
	}
	tr.tell("hold %v", req)
	req.Reason = "a dispute"
	_, err := tr.registry.PlaceHold(ctx, who, req)
	if !isRule(err) && tr.succeeded(err) {
		tr.holds = append(tr.holds, held)
	}
}

// releaseHold releases them all, since a restore gives holds new seqs.
func (tr *trial) releaseHold() {
	tr.tell("release the holds")
	tr.holds = nil
	for _, hold := range tr.l.Standing().Holds() {
		_, err := tr.registry.ReleaseHold(ctx, who, &lacunav1.ReleaseHoldRequest{Hold: uint64(hold.Seq), Reason: "settled"})
		tr.succeeded(err)
	}
}

func (tr *trial) takeSnapshot() {
	tr.tell("snapshot")
	created, err := tr.keeper.Create(ctx, who, nil)
	if !tr.succeeded(err) {
		return
	}
	tr.tell("took %s, without %d blobs", created.ID, created.Damaged)
	tr.require(created.Damaged == 0 || tr.harmed, "with no damage, a snapshot left blobs out")
	if tr.harmed {
		tr.tally[snapshotDespiteDamage]++
	}
	tr.backups = append(tr.backups, &backup{Created: created, history: slices.Clone(tr.history), promised: true})
	tr.drilled = [32]byte{}
}

func (tr *trial) wait() {
	d := pick(tr.world, []time.Duration{applied, 20 * time.Second, 80 * time.Second})
	tr.tell("wait %v", d)
	time.Sleep(d)
}

func (tr *trial) restart() {
	tr.tell("restart")
	tr.shutDown(pick(tr.world, []ending{stop, kill}))
	tr.recover()
}

func (tr *trial) reindex() {
	tr.shutDown(stop)
	tr.rebuild()
	tr.recover()
}

func (tr *trial) rebuild() {
	tr.tell("reindex")
	_, err := ledger.Reindex(ctx, tr.options(), func(_, _ chain.Seq) {})
	tr.succeeded(err)
}

// recover does what the manual tells an operator, until a daemon serves.
func (tr *trial) recover() {
	if tr.boot() {
		return
	}
	tr.rebuild()
	if !tr.boot() {
		tr.holds = nil // they may not have reached the store
		tr.replaceLedger()
	}
}

// restore loses the ledger under its subscribers.
func (tr *trial) restore() {
	synctest.Wait()
	if !tr.succeeded(tr.keeper.Follow(ctx)) {
		tr.holds = nil
	}
	tr.shutDown(kill)
	tr.replaceLedger()
}

// replaceLedger restores the newest snapshot that can be, or now and then an older one.
func (tr *trial) replaceLedger() {
	candidates := slices.Clone(tr.backups)
	slices.Reverse(candidates)
	if tr.IntN(4) == 0 {
		candidates = slices.Insert(candidates, 0, pick(tr.world, tr.backups))
	}
	for _, from := range candidates {
		if !tr.succeeded(tr.restoreBackup(from)) {
			continue
		}
		if tr.IntN(3) > 0 {
			tr.forgetLater()
		}
		return
	}
	tr.over = true
	tr.tally[lostForGood]++
}

func (tr *trial) restoreBackup(from *backup) error {
	tr.life++
	tr.tell("restore %s", from.ID)
	report, err := tr.store().Restore(ctx, tr.options(), restore.Options{Snapshot: from.ID, AllowDamage: true})
	tr.require(err == nil || !from.promised, "snapshot %s succeeded, and does not restore: %w", from.ID, err)
	if err != nil {
		return err
	}
	tr.require(tr.boot(), "a restore succeeded, and its ledger does not open")
	tr.tally[restored]++
	// A fact that was lost and comes back may have lost its name meanwhile.
	tr.harmed = tr.harmed || slices.ContainsFunc(from.history, func(f *personalFact) bool { return !slices.Contains(tr.history, f) })
	if slices.ContainsFunc(report.Omitted, lacksAName) {
		tr.tell("the restore says that a hold lacks a name")
		tr.require(tr.harmed, "with no damage, a restore omitted %v", report.Omitted)
		tr.holds = slices.DeleteFunc(tr.holds, func(s scope) bool { return s.fact == nil })
	}
	tr.history = slices.Clone(from.history)
	clear(tr.erased)
	clear(tr.trimmed)
	tr.debts = nil // they have new seqs
	tr.holds = slices.DeleteFunc(tr.holds, func(s scope) bool { return s.fact != nil && !slices.Contains(tr.history, s.fact) })
	return nil
}

// lacksAName picks the omissions after which the operator has to place a hold again.
func lacksAName(o restore.Omission) bool { return strings.Contains(o.Problem, "NOT") }

// forgetLater gives up the snapshots with facts that a restore lost, which keep erasures from being complete.
func (tr *trial) forgetLater() {
	later, err := tr.keeper.Later(ctx)
	tr.succeeded(err)
	for _, id := range later {
		tr.tell("forget %s", id)
		tr.backups = slices.DeleteFunc(tr.backups, func(b *backup) bool { return b.ID == id })
		tr.succeeded(tr.keeper.Forget(ctx, who, id))
	}
}

// regroupSubscribers sends some away, and brings the others back.
func (tr *trial) regroupSubscribers() {
	for _, s := range tr.subscribers {
		s.disconnect()
		s.away = tr.IntN(2) == 0
		if s.away {
			tr.tell("subscriber %v is away", s)
		}
	}
}
