package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var trials = flag.Uint64("trials", 30, "how many seeds to run with damage, a wrong clock and subscribers")

// A trial is a world whose files get damaged and whose clock jumps. Once something
// is damaged any call may fail, but none may give a wrong answer.
//
// trial_steps_test.go has what users do, trial_damage_test.go what befalls them,
// and trial_questions_test.go what they ask after each step.
type trial struct {
	*world
	// history is the facts that the ledger has now, and everyFact also those that a restore lost.
	history   []*personalFact
	everyFact map[string]*personalFact
	// erased are the facts that were seen erased since the last restore. Damage may hide their markers later.
	// trimmed are the same for the guarantor's part.
	erased, trimmed map[*personalFact]bool
	// sent counts the facts that were sent, whether or not they landed.
	sent int
	// holds are the scopes that are certainly held.
	holds       []scope
	backups     []*backup
	debts       []debt
	subscribers []*subscriber

	// harmed says that some file has been damaged, or that a restore went back to a history that another had left.
	harmed bool
	// drilled is what the store held when its snapshots were last restored in a drill.
	drilled [32]byte
	// over says that the ledger is lost, and no snapshot restores.
	over bool
	// tally counts what has happened, over all seeds.
	tally map[string]int
}

func newTrial(w *world, tally map[string]int) *trial {
	return &trial{world: w, everyFact: map[string]*personalFact{}, erased: map[*personalFact]bool{}, trimmed: map[*personalFact]bool{}, tally: tally}
}

// A personalFact is a fact with what its users were promised.
type personalFact struct {
	id, stream, subject, factType string
	payload                       []byte
	seq                           chain.Seq
	// appendedAt is by the machine's clock.
	appendedAt time.Time

	// guarantor, if set, is a second subject, whose personal field the payload has.
	guarantor string
	// sentAs has the names of both as they were written.
	sentAs []string

	// mayGo says that an erasure of it was asked for while nothing protected it.
	mayGo bool
	// forgotten says that a later erasure of its subject was called complete.
	forgotten bool
	// partMayGo and partForgotten are the same for the guarantor.
	partMayGo, partForgotten bool
}

// isFiledUnder reports whether the fact was sent with a spelling, in that letter case.
func (f *personalFact) isFiledUnder(subject string) bool {
	return slices.ContainsFunc(f.sentAs, func(name string) bool { return spelling(name) == subject })
}

// forget notes that nothing of a person may be readable in the fact any more.
func (f *personalFact) forget(subject string) {
	f.forgotten = f.forgotten || f.subject == subject
	f.partForgotten = f.partForgotten || f.guarantor == subject
}

// A debt is an erasure of a subject that was complete but for what it withheld.
type debt struct {
	erasure uint64
	subject string
	facts   []*personalFact
}

// A scope is what a hold covers. One field is set.
type scope struct {
	stream, subject string
	fact            *personalFact
}

func (s scope) covers(f *personalFact) bool {
	return s.stream == f.stream || s.subject == f.subject || s.fact == f || s.subject != "" && s.subject == f.guarantor && !f.partMayGo
}

// A backup is a snapshot that succeeded.
type backup struct {
	snapshot.Created
	history []*personalFact
	// promised holds until the store is next damaged.
	promised bool
}

// Facts of one type are kept for a time, and due for erasure after a longer one.
const (
	keptType   = "kept"
	policy     = "expire"
	keepFor    = 100 * time.Second
	eraseAfter = 150 * time.Second
)

// adasStream is the one stream whose name an erasure can take.
const adasStream = "user-ada"

var (
	trialStreams  = []string{"stream/0", "stream/1", adasStream}
	trialSubjects = []string{"Ada", "Ben", "Cy", "Dee"}
)

// protected reports whether a hold or the rule forbids erasing a fact. A daemon cannot know
// that its clock is wrong while it is, so the rule goes by what the clock said then and says now.
// Where both were right that is the true time, however far the clock has jumped in between.
func (tr *trial) protected(f *personalFact) bool {
	kept := f.factType == keptType && tr.clock().Before(f.appendedAt.Add(keepFor))
	return kept || slices.ContainsFunc(tr.holds, func(s scope) bool { return s.covers(f) })
}

// succeeded reports whether a call did. Only damage excuses a failure.
func (tr *trial) succeeded(err error) bool {
	if err != nil {
		tr.tell("failed: %.150v", err)
		tr.require(tr.harmed, "with no damage, a call failed: %w", err)
	}
	return err == nil
}

// boot starts the daemon, and reports whether it serves.
func (tr *trial) boot() bool {
	var err error
	tr.l, err = ledger.Open(tr.options())
	if err == nil {
		err = tr.serve()
	}
	if !tr.succeeded(err) {
		tr.shutDown(stop)
	}
	return err == nil
}

func (tr *trial) shutDown(how ending) {
	for _, s := range tr.subscribers {
		s.disconnect()
	}
	synctest.Wait()
	if how == kill {
		tr.disk.Stop()
	}
	if err := tr.close(); how == stop {
		tr.succeeded(err)
	}
	tr.disk.Restart()
}

func (tr *trial) run() {
	defer tr.shutDown(kill)
	tr.boot()
	for _, rule := range []*entryv1.Retention{
		{Policy: "keep", Type: keptType, KeepForSeconds: uint64(keepFor.Seconds())},
		{Policy: policy, Type: keptType, EraseAfterSeconds: uint64(eraseAfter.Seconds())},
	} {
		_, err := tr.registry.SetRetention(ctx, who, &lacunav1.SetRetentionRequest{Rule: rule, Reason: "new policy"})
		tr.must(err)
	}
	tr.subscribers = newSubscribers()

	steps := []func(){
		tr.appendFacts, tr.appendFacts, tr.appendFacts, tr.appendFacts, tr.appendUpload,
		tr.eraseSubject, tr.eraseSubject, tr.eraseSubject, tr.eraseRest, tr.eraseRest, tr.eraseOther, tr.runPolicy, tr.placeHold, tr.releaseHold,
		tr.takeSnapshot, tr.takeSnapshot, tr.restore, tr.restart, tr.reindex, tr.rotateKeys, tr.wait, tr.regroupSubscribers,
	}
	// Each seed has its own mix of misfortunes, so that one of them does not always hide another.
	for _, misfortune := range []func(){tr.jumpClock, tr.damageLedger, tr.damageEntry, tr.damageStore} {
		for range tr.IntN(3) {
			steps = append(steps, misfortune)
		}
	}
	tr.appendFacts()
	tr.takeSnapshot()
	for range 60 {
		pick(tr.world, steps)()
		if tr.over {
			return
		}
		tr.ask()
	}
}

func TestNoAnswerIsWrongThroughDamageClockJumpsAndRestores(t *testing.T) {
	tally := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*trials; seed++ {
		cryptotest.SetGlobalRandom(t, seed) // keys name the store's files, and so decide which one is damaged
		err := simulate(t, seed, func(w *world) {
			newTrial(w, tally).run()
		})
		if err != nil {
			t.Errorf("replay with -seed %d -trials 1: %v", seed, err)
		}
	}
	var counts []string
	for _, event := range slices.Sorted(maps.Keys(tally)) {
		counts = append(counts, fmt.Sprint(event, ": ", tally[event]))
	}
	t.Logf("%q", counts)
	// A daemon that refused everything would never answer wrongly.
	for _, event := range []string{completeDespiteDamage, snapshotDespiteDamage, restored, toldOfRestore, refusedAsProtected, partsErased, debtsPaid} {
		if *trials >= 20 && tally[event] == 0 {
			t.Errorf("there were no %s", event)
		}
	}
}

// What the tally counts.
const (
	completeDespiteDamage = "complete erasures after damage"
	snapshotDespiteDamage = "snapshots after damage"
	restored              = "restores"
	toldOfRestore         = "subscribers told of a restore"
	refusedAsProtected    = "erasures refused for a hold or rule"
	partsErased           = "parts erased"
	debtsPaid             = "debts paid"
	lostForGood           = "ledgers lost for good"
)
