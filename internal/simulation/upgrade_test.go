package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An upgrade is a world that begins with the folders of release 0.1.
type upgrade struct {
	*world
	where ledger.Options
	// acknowledged says that the first fact of format 2 was.
	acknowledged bool
	// plain has the first bytes of each secret of format 1, and of its signing key.
	plain map[[8]byte]*fact
}

func newUpgrade(w *world) *upgrade {
	where, err := ledgertest.UnpackKilled(w.disk.Disk(), w.root)
	w.must(err)
	u := &upgrade{world: w, where: where, plain: map[[8]byte]*fact{{'P', 'R', 'I', 'V', 'A', 'T', 'E', '+'}: new(fact)}}
	secrets, err := os.ReadFile(filepath.Join(where.KeysDir, "keyring.000000"))
	w.must(err)
	for secret := range slices.Chunk(secrets, 32) {
		u.plain[[8]byte(secret)] = new(fact)
	}
	delete(u.plain, [8]byte{})
	return u
}

func (u *upgrade) checkNothingIsPlain() {
	paths, err := filepath.Glob(filepath.Join(u.where.KeysDir, "*"))
	u.must(err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		u.require(err == nil && search(content, u.plain) == nil, "%s has a plain secret or signing key: %v", path, err)
	}
}

func oldFact(id, stream, subject string) []*lacunav1.NewFact {
	return []*lacunav1.NewFact{{Id: id, Stream: stream, Type: "noted", Payload: []byte(ledgertest.KilledPayload), Subjects: []string{subject}}}
}

// begin is the first start, up to the first flush of a new fact.
func (u *upgrade) begin() {
	var err error
	u.l, err = ledger.Open(u.where)
	if u.failed(err) {
		return
	}
	_, err = u.l.Append(ctx, who, oldFact("first", "new-stream", "Eve"))
	u.acknowledged = !u.failed(err) || u.acknowledged
	time.Sleep(applied)
	synctest.Wait()
}

// checkRelease01StaysOut demands that chain.db has its new version once any file has an entry of format 2, or a wrapped key.
// Release 0.1 reads that first. It would take the entry itself for damage, and advise a restore.
func (u *upgrade) checkRelease01StaysOut() {
	files, err := ledger.Inspect(u.where.Dir, u.where.KeysDir)
	u.must(err)
	summary, err := files.VerifyStopped(ctx, chain.Verifier{Report: func(f chain.Finding) {
		u.require(f.Damage == chain.DamageIndex, "verifying the stopped ledger found %v", f)
	}})
	u.must(errors.Join(err, files.Close()))
	db, err := bolt.Open(filepath.Join(u.where.Dir, "chain.db"), 0, &bolt.Options{ReadOnly: true})
	u.must(err)
	defer db.Close()
	u.must(db.View(func(tx *bolt.Tx) error {
		version := binary.BigEndian.Uint32(tx.Bucket([]byte("meta")).Get([]byte("head")))
		u.require(version == 2 || summary.Size == ledgertest.KilledSize, "chain.db has version %d, and the journal has format 2", version)
		_, err := os.Stat(filepath.Join(u.where.KeysDir, "table.0"))
		u.require(version == 2 || err != nil, "chain.db has version %d, and the keys are wrapped", version)
		return nil
	}))
}

// checkGoesOn opens the ledger with no fault.
func (u *upgrade) checkGoesOn() {
	var err error
	u.l, err = ledger.Open(u.where)
	u.must(err)
	u.checkNothingIsPlain()
	past := u.l.Past()
	upgrades := slices.Collect(past.OfKind(chain.KindUpgrade, false))
	u.require(slices.Equal(upgrades, []chain.Seq{ledgertest.KilledSize}), "the upgrades are at %v", upgrades)
	u.require(!u.acknowledged || past.WithID("first") != nil, "a fact that was acknowledged is lost")
	for _, seq := range []chain.Seq{1, 4, 5, 7, 15} {
		e, err := u.l.Get(seq, query.Include{Payload: true})
		u.require(err == nil && bytes.Equal(e.GetPayload().GetData(), []byte(ledgertest.KilledPayload)), "fact %d reads wrong: %v", seq, err)
		footprint, _ := past.Footprint(seq)
		held := len(u.l.Standing().Blockers(footprint, 0, past.LastOfType)) > 0
		u.require(held == (seq <= 5), "fact %d is held: %v", seq, held)
	}

	again, err := u.l.Append(ctx, who, oldFact("tail", "loan-4", "Cy"))
	u.require(err == nil && again[0].GetDuplicate() && again[0].GetSeq() == 15, "a retry gives %v, %v", again, err)
	for stream, revision := range map[string]uint64{"loan-4": 3, "loan-to-come": 1} {
		receipts, err := u.l.Append(ctx, who, oldFact("next-in-"+stream, stream, "Cy"))
		u.must(err)
		e, err := u.l.Entry(chain.Seq(receipts[0].GetSeq()))
		u.require(err == nil && e.Fact.Stream == stream && e.Fact.Revision == revision, "%s goes on with %+v, %v", stream, e, err)
	}
	source, err := u.l.Source()
	u.must(err)
	_, err = source.VerifyDeep(ctx, chain.Verifier{Report: func(f chain.Finding) { u.require(false, "verifying found %v", f) }})
	u.must(err)
}

func (u *upgrade) crash(how ending) {
	u.heal()
	u.end(kill)
	if how == powerCut {
		u.must(u.disk.PowerCut(u.Rand))
	}
	u.checkRelease01StaysOut()
}

func TestTheUpgradeSurvivesAFaultAtEachChange(t *testing.T) {
	// A disk that stays full fails every change from one on.
	type trouble struct {
		fault faultdisk.Fault
		count int
	}
	troubles := []trouble{{faultdisk.Fault{Err: syscall.ENOSPC}, never}}
	for _, fault := range failures {
		troubles = append(troubles, trouble{fault, 1})
	}
	for kind, trouble := range troubles {
		t.Run(fmt.Sprintf("%+v", trouble), func(t *testing.T) {
			t.Parallel()
			change := 0
			for struck := true; struck; change++ {
				for _, how := range []ending{kill, powerCut} {
					if !soak && (change+kind+int(how))%2 == 0 {
						continue
					}
					err := simulate(t, uint64(change), func(w *world) {
						u := newUpgrade(w)
						w.arm(change, trouble.count, trouble.fault)
						u.begin()
						struck = w.faults.struck.Load() > 0
						u.crash(how)
						w.arm((change*7+kind)%12, 1, pick(w, failures))
						u.begin()
						u.crash(powerCut)
						u.checkGoesOn()
					})
					if err != nil {
						t.Fatalf("change %d: %v", change, err)
					}
				}
			}
			t.Logf("%d changes", change)
		})
	}
}
