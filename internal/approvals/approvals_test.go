package approvals_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/approvals"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type target = lacunav1.ErasureRequest

const (
	ada    = "Ada Byron"
	expiry = time.Hour
)

var (
	ctx   = context.Background()
	maria = chain.Principal{Name: "maria", Source: entryv1.Source_SOURCE_TOKEN}
	omar  = chain.Principal{Name: "omar", Source: entryv1.Source_SOURCE_TOKEN}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An office requires approval. It has a fact about Ada, a held one, and a keep rule and an erase rule for one more each.
type office struct {
	*approvals.Desk
	t       *testing.T
	options ledger.Options
	l       *ledger.Ledger
	eraser  *erasure.Eraser
	elapsed atomic.Int64
	damaged bool

	hers, held, hold uint64
}

func openOffice(t *testing.T) *office {
	o := &office{t: t, options: ledgertest.Options(t)}
	o.options.Now = func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, int(o.elapsed.Load()), time.UTC) }
	o.open()
	t.Cleanup(o.close)
	o.hers = o.add(ledgertest.Fact("account-1", "likes engines", ada))
	o.held = o.add(ledgertest.Fact("account-2", "x", "Bob Ross"))
	o.add(&lacunav1.NewFact{Stream: "s", Type: "invoice", Payload: []byte("x")})
	o.add(&lacunav1.NewFact{Stream: "s", Type: "login", Payload: []byte("x")})
	o.hold = must(o.Holds().PlaceHold(ctx, omar, &lacunav1.PlaceHoldRequest{Subject: "Bob Ross", Reason: "in court"})).GetHold().GetSeq()
	for _, rule := range []*entryv1.Retention{keepFor(1e6), {Policy: "logs", Type: "login", EraseAfterSeconds: 1}} {
		must(o.Holds().SetRetention(ctx, omar, &lacunav1.SetRetentionRequest{Rule: rule}))
	}
	o.elapsed.Add(int64(time.Minute))
	return o
}

func keepFor(seconds uint64) *entryv1.Retention {
	return &entryv1.Retention{Policy: "tax", Type: "invoice", KeepForSeconds: seconds}
}

func (o *office) open() {
	o.l = must(ledger.Open(o.options))
	o.eraser = erasure.Start(o.l.State, o.l.Writer, erasure.Options{})
	o.Desk = approvals.New(o.l.State, o.l.Writer, o.eraser, approvals.Options{Required: true, Expiry: expiry})
}

func (o *office) close() {
	o.eraser.Close()
	if !o.damaged {
		ledgertest.Verify(o.t, o.l)
	}
	if err := o.l.Close(); err != nil {
		o.t.Error(err)
	}
}

func (o *office) restart() {
	o.close()
	o.open()
}

func (o *office) add(f *lacunav1.NewFact) uint64 { return uint64(ledgertest.Append(o.t, o.l, f)[0]) }

func (o *office) tryErase(t *target, token string) (*lacunav1.ErasePayloadResponse, error) {
	t.Reason = cmp.Or(t.GetReason(), "case 7")
	return o.Erase(ctx, maria, &lacunav1.ErasePayloadRequest{Erasure: t, PlanToken: token})
}

func (o *office) askToErase(t *target) uint64 {
	o.t.Helper()
	resp := must(o.tryErase(t, ""))
	if resp.GetComplete() || resp.GetErasure() != nil || resp.GetWaiting() == nil {
		o.t.Fatalf("the erasure does not wait: %v", resp)
	}
	return resp.GetWaiting().GetRequest()
}

func (o *office) approve(by chain.Principal, request uint64) error {
	_, err := o.Approve(ctx, by, &lacunav1.ApproveRequest{Request: request})
	return err
}

func (o *office) reject(by chain.Principal, request uint64, reason string) error {
	_, err := o.Reject(ctx, by, &lacunav1.RejectRequest{Request: request, Reason: reason})
	return err
}

func (o *office) isErased(seq uint64) bool { return o.l.Past().IsErased(chain.Seq(seq)) }

// summary changes with whatever a request can ask for.
func (o *office) summary() string {
	standing := o.l.Standing()
	return fmt.Sprint(o.l.Status().Erased, len(standing.Holds()), standing.Retentions()[0].Seq, len(standing.Retentions()))
}

// wantClosed fails unless a request is decided and without words, and returns the entry that decided it.
func (o *office) wantClosed(request uint64) *chain.Entry {
	o.t.Helper()
	at, decided := o.l.Past().DecisionOn(chain.Seq(request))
	if !decided || !o.isErased(request) {
		o.t.Fatalf("request %d: decided %t, shredded %t", request, decided, o.isErased(request))
	}
	o.wantRefusal(o.approve(omar, request), chain.RuleApproval)
	o.wantRefusal(o.reject(omar, request, "no"), chain.RuleApproval)
	return must(o.l.Entry(at))
}

func (o *office) wantRefusal(err error, rule chain.Rule) {
	o.t.Helper()
	if e, ok := errors.AsType[*chain.RuleError](err); !ok || e.Rule != rule {
		o.t.Errorf("got %v, want a refusal by the rule %s", err, rule)
	}
}

// asks makes each kind of request.
var asks = map[string]func(*office) uint64{
	"subject":    func(o *office) uint64 { return o.askToErase(&target{Subject: ada}) },
	"facts":      func(o *office) uint64 { return o.askToErase(&target{Facts: []uint64{o.hers}}) },
	"stream":     func(o *office) uint64 { return o.askToErase(&target{Stream: "account-1"}) },
	"containing": func(o *office) uint64 { return o.askToErase(&target{Containing: "engines"}) },
	"run":        func(o *office) uint64 { return o.askToErase(&target{RetentionPolicy: "logs"}) },
	"blob": func(o *office) uint64 {
		return o.askToErase(&target{Blob: must(o.l.Entry(chain.Seq(o.hers))).Fact.Payload.Claim[:]})
	},
	"release": func(o *office) uint64 {
		return must(o.Holds().ReleaseHold(ctx, maria, &lacunav1.ReleaseHoldRequest{Hold: o.hold, Reason: "case 7"})).GetWaiting().GetRequest()
	},
	"weaker rule": func(o *office) uint64 {
		return must(o.Holds().SetRetention(ctx, maria, &lacunav1.SetRetentionRequest{Rule: keepFor(1), Reason: "case 7"})).GetWaiting().GetRequest()
	},
	"removal": func(o *office) uint64 {
		removal := &lacunav1.RemoveRetentionRequest{Policy: "tax", Type: "invoice", Reason: "case 7"}
		return must(o.Holds().RemoveRetention(ctx, maria, removal)).GetWaiting().GetRequest()
	},
}

func forEachKind(t *testing.T, test func(o *office, request uint64, unchanged func() bool)) {
	for kind, ask := range asks {
		t.Run(kind, func(t *testing.T) {
			o := openOffice(t)
			before := o.summary()
			test(o, ask(o), func() bool { return o.summary() == before })
		})
	}
}

func TestARequestWaitsUntilAnotherPrincipalApproves(t *testing.T) {
	forEachKind(t, func(o *office, request uint64, unchanged func() bool) {
		o.wantRefusal(o.approve(maria, request), chain.RuleApproval)
		o.restart()
		must(o.Tidy(ctx))
		shown := must(o.Get(ctx, &lacunav1.GetApprovalRequest{Request: request}))
		listed := must(o.List(new(lacunav1.ListApprovalsRequest))).GetRequests()
		if len(listed) != 1 || !proto.Equal(listed[0], shown.GetRequest()) || listed[0].GetReason().GetText() != "case 7" || !unchanged() {
			o.t.Fatalf("while it waits: %v, %s", listed, o.summary())
		}
		if shown.GetPlan().GetFacts()+shown.GetCovers()+shown.GetEffect().GetReleased() != 1 || shown.GetPlan().GetToken() != listed[0].GetPlanToken() {
			o.t.Errorf("the approver sees %v", shown)
		}
		if err := o.approve(omar, request); err != nil || unchanged() {
			o.t.Fatalf("nothing was done: %v", err)
		}
		e := o.wantClosed(request)
		reason := must(query.Reason(o.l.State, e, e.Record.GetReason())).GetText()
		if e.Principal != maria || chain.PrincipalFromProto(chain.ApprovalOf(e.Record).GetBy()) != omar || reason != "case 7" {
			o.t.Errorf("entry %d, by %v, for %q: %v", e.Seq, e.Principal, reason, e.Record)
		}
	})
}

func TestARequestEndsWithoutEffect(t *testing.T) {
	for how, end := range map[string]func(o *office, request uint64){
		"rejected":  func(o *office, request uint64) { must(0, o.reject(omar, request, "no")) },
		"withdrawn": func(o *office, request uint64) { must(0, o.reject(maria, request, "no")) },
		"expired": func(o *office, request uint64) {
			o.elapsed.Add(int64(expiry - 1))
			must(o.Tidy(ctx))
			must(o.Get(ctx, &lacunav1.GetApprovalRequest{Request: request}))
			o.elapsed.Add(1)
			o.wantRefusal(o.approve(omar, request), chain.RuleApproval)
			must(o.Tidy(ctx))
		},
		"rejected just before a crash": func(o *office, request uint64) {
			rejection := &entryv1.Record_Rejection{Rejection: &entryv1.Rejection{Request: request}}
			must(o.l.Record(ctx, omar, records.Draft{Record: &entryv1.Record{Kind: rejection}}))
			o.restart()
			must(o.Tidy(ctx))
		},
		"its words erased": func(o *office, request uint64) {
			must(0, o.approve(omar, o.askToErase(&target{Facts: []uint64{request}})))
			o.wantRefusal(o.approve(omar, request), chain.RuleApproval)
			must(o.Tidy(ctx))
		},
	} {
		t.Run(how, func(t *testing.T) {
			forEachKind(t, func(o *office, request uint64, unchanged func() bool) {
				end(o, request)
				rejection := o.wantClosed(request).Record.GetRejection()
				if rejection == nil || rejection.GetExpired() != (how == "expired") || !unchanged() || len(o.Waiting()) != 0 {
					o.t.Errorf("ended with %v, and left %s", rejection, o.summary())
				}
			})
		})
	}
}

func TestRacingDecisionsDecideOnce(t *testing.T) {
	forEachKind(t, func(o *office, request uint64, unchanged func() bool) {
		var approved, rejected atomic.Int32
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() {
				if o.approve(omar, request) == nil {
					approved.Add(1)
				}
			})
			calls.Go(func() {
				if o.reject(omar, request, "no") == nil {
					rejected.Add(1)
				}
			})
			calls.Go(func() { must(o.Tidy(ctx)) })
		}
		calls.Wait()
		o.wantClosed(request)
		if approved.Load()+rejected.Load() != 1 || unchanged() != (rejected.Load() == 1) {
			o.t.Errorf("%d approvals and %d rejections succeeded, and left %s", approved.Load(), rejected.Load(), o.summary())
		}
	})
}

func TestApprovingDoesNothingElseThanWasAskedFor(t *testing.T) {
	strengthen := func(o *office) {
		must(o.Holds().SetRetention(ctx, omar, &lacunav1.SetRetentionRequest{Rule: keepFor(2e6)}))
	}
	addFact := func(o *office) { o.add(ledgertest.Fact("account-1", "engines again", ada)) }
	for kind, overtake := range map[string]func(*office){
		"subject": addFact, "stream": addFact, "containing": addFact, "weaker rule": strengthen, "removal": strengthen,
	} {
		t.Run(kind, func(t *testing.T) {
			o := openOffice(t)
			request := asks[kind](o)
			overtake(o)
			size := o.l.Size()
			_, unshown := o.Get(ctx, &lacunav1.GetApprovalRequest{Request: request})
			for _, err := range []error{unshown, o.approve(omar, request)} {
				if !errors.Is(err, fault.ErrStale) || !strings.Contains(err.Error(), "ask again") || o.l.Size() != size {
					t.Errorf("got %v, want it stale", err)
				}
			}
			must(0, o.approve(omar, asks[kind](o)))
		})
	}

	o := openOffice(t)
	request := asks["subject"](o)
	run := asks["run"](o)
	must(o.Holds().PlaceHold(ctx, omar, &lacunav1.PlaceHoldRequest{Facts: []uint64{o.hers}, Reason: "in court"}))
	o.wantRefusal(o.approve(omar, request), chain.RuleHold)
	dueLater := o.add(&lacunav1.NewFact{Stream: "s", Type: "login", Payload: []byte("x")})
	o.elapsed.Add(int64(time.Minute))
	if facts := must(o.Get(ctx, &lacunav1.GetApprovalRequest{Request: run})).GetPlan().GetFacts(); facts != 1 {
		t.Errorf("the approver of the run sees %d facts", facts)
	}
	if err := o.approve(omar, run); err != nil || o.isErased(dueLater) || o.l.Status().Erased != 1 {
		t.Errorf("the run left %s: %v", o.summary(), err)
	}
}

func TestWhatNeedsNoApprovalOrWouldBeRefusedMakesNoRequest(t *testing.T) {
	o := openOffice(t)
	size := o.l.Size()
	_, err := o.tryErase(&target{Subject: "Bob Ross"}, "")
	o.wantRefusal(err, chain.RuleHold)
	_, err = o.Holds().ReleaseHold(ctx, maria, &lacunav1.ReleaseHoldRequest{Hold: o.hers, Reason: "settled"})
	o.wantRefusal(err, chain.RuleHold)
	if _, err := o.tryErase(&target{Subject: ada}, "another plan's"); !errors.Is(err, fault.ErrStale) {
		t.Errorf("with a stale token: %v", err)
	}
	for _, reason := range []string{" ", "from " + ada} {
		if _, err := o.tryErase(&target{Subject: ada, Reason: reason}, ""); err == nil {
			t.Errorf("the reason %q was taken", reason)
		}
	}
	if resp := must(o.tryErase(&target{Subject: "Nobody Here"}, "")); resp.GetWaiting() != nil || !resp.GetComplete() || o.l.Size() != size {
		t.Errorf("with nothing to erase: %v", resp)
	}

	removal := &lacunav1.RemoveRetentionRequest{Policy: "logs", Type: "login", Reason: "unused"}
	stronger := &lacunav1.SetRetentionRequest{Rule: keepFor(2e6)}
	if must(o.Holds().RemoveRetention(ctx, maria, removal)).GetSeq() == 0 || must(o.Holds().SetRetention(ctx, maria, stronger)).GetRule() == nil {
		t.Error("a change that weakens nothing waits")
	}
	for _, seq := range []uint64{0, o.hers, 1 << 63} {
		if err := o.approve(omar, seq); !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("approving %d: %v", seq, err)
		}
	}
}

func TestAskingAgainReturnsTheRequestThatWaits(t *testing.T) {
	o := openOffice(t)
	seen := map[uint64]bool{}
	for kind, ask := range asks {
		request := ask(o)
		if seen[request] || kind != "weaker rule" && ask(o) != request {
			t.Errorf("%s: request %d is another's, or was made twice", kind, request)
		}
		seen[request] = true
	}
}

func TestARequestHasRoomForEveryNameAndLongListsOfSeqs(t *testing.T) {
	o := openOffice(t)
	names := []string{ada}
	for i := range lacunav1.MaxNames - 1 {
		names = append(names, fmt.Sprintf("%s%03d", strings.Repeat(`"`, chain.MaxTextSize-3), i))
	}
	byNames := o.askToErase(&target{Subjects: names, Reason: "case" + strings.Repeat("\x01", lacunav1.MaxReasonSize-4)})
	bySeqs := o.askToErase(&target{Facts: slices.Repeat([]uint64{o.hers}, 100_000)})
	_, err := o.tryErase(&target{Facts: slices.Repeat([]uint64{o.hers}, 500_000)}, "")
	if e, ok := errors.AsType[*chain.FieldError](err); !ok || e.Field != "facts" {
		t.Errorf("got %v, want a refusal of the seqs", err)
	}
	o.restart()
	if listed := must(o.List(new(lacunav1.ListApprovalsRequest))).GetRequests(); !slices.Equal(listed[0].GetErasure().GetSubjects(), names) {
		t.Error("the names did not come back")
	}
	must(0, o.reject(omar, bySeqs, "no"))
	if err := o.approve(omar, byNames); err != nil || !o.isErased(o.hers) {
		t.Errorf("the fact stays: %v", err)
	}
}

func TestNoNameOutlivesItsRequests(t *testing.T) {
	o := openOffice(t)
	first := o.askToErase(&target{Subject: ada})
	second := o.askToErase(&target{Subject: ada, Reason: "case 8"})
	if _, refused := errors.AsType[*chain.FieldError](o.reject(omar, first, "ADA BYRON did not ask")); !refused {
		t.Error("a rejection keeps the name")
	}
	o.close()
	err := filepath.WalkDir(filepath.Dir(o.options.Dir), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && bytes.Contains(must(os.ReadFile(path)), []byte(ada)) {
			t.Errorf("%s holds the name of a request that waits", path)
		}
		return err
	})
	must(0, err)
	o.open()

	must(0, o.approve(omar, second))
	must(o.Tidy(ctx))
	o.wantClosed(first)
}

func TestARequestWithDamagedWordsCanOnlyBeRejected(t *testing.T) {
	o := openOffice(t)
	request := asks["facts"](o)
	o.close()
	o.damaged = true
	for _, pack := range must(filepath.Glob(filepath.Join(o.options.Dir, "blobs", "*.pack"))) {
		must(0, os.Remove(pack))
	}
	o.open()
	if listed := must(o.List(new(lacunav1.ListApprovalsRequest))).GetRequests(); len(listed) != 1 || !listed[0].GetReason().GetDamaged() {
		t.Errorf("listed %v", listed)
	}
	if err := o.approve(omar, request); !errors.Is(err, fault.ErrDamaged) || o.isErased(o.hers) {
		t.Errorf("got %v, want damage", err)
	}
	must(0, o.reject(omar, request, "unreadable"))
	o.wantClosed(request)
}

func TestQuestionsAreAnsweredBeforeARequestAndWhatIsOwedWaitsToo(t *testing.T) {
	o := openOffice(t)
	shared := o.add(ledgertest.Fact("loan-1", "x", ada, "Cy Young"))
	size := o.l.Size()
	if _, err := o.tryErase(&target{Subject: ada}, ""); err == nil || o.l.Size() != size {
		t.Fatalf("with an open question: %v", err)
	}
	request := o.askToErase(&target{Subject: ada, Others: lacunav1.Answer_ANSWER_LEAVE})
	erased := must(o.Approve(ctx, omar, &lacunav1.ApproveRequest{Request: request})).GetErased().GetErasure()
	rest := o.askToErase(&target{Rest: erased.GetSeq(), Others: lacunav1.Answer_ANSWER_TAKE})
	if !o.isErased(o.hers) || o.isErased(shared) || erased.GetApprovedBy().GetName() != omar.Name {
		t.Fatalf("the first erasure is %v", erased)
	}
	if err := o.approve(omar, rest); err != nil || !o.isErased(shared) {
		t.Errorf("what was owed stays: %v", err)
	}
}

func TestBothPrincipalsSeeTheSamePlan(t *testing.T) {
	o := openOffice(t)
	for _, asked := range []*target{{Subject: ada}, {Subjects: []string{ada, "A. King"}}, {Containing: "engines"}, {Stream: "account-1"}} {
		first := must(o.tryErase(asked, ""))
		second := must(o.Get(ctx, &lacunav1.GetApprovalRequest{Request: first.GetWaiting().GetRequest()}))
		if !proto.Equal(first.GetPlan(), second.GetPlan()) {
			t.Errorf("one sees %v, and the other %v", first.GetPlan(), second.GetPlan())
		}
	}
}
