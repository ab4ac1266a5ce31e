package server_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func withPurposes(o *server.Options) {
	o.Config.Tenants = map[string]config.Tenant{"default": {AccessLog: config.AccessLog{Purposes: []string{"support", "fraud"}}}}
}

func drained[T any](responses iter.Seq2[T, error]) (all []T) {
	for response, err := range responses {
		all = append(all, sure(response, err))
	}
	return all
}

func accessesOf(t *testing.T, d *servertest.Daemon, req *lacunav1.ListAccessesRequest) (lines []*lacunav1.Access, gaps []string) {
	for _, page := range drained(lacunav1.Responses(t.Context(), lacunav1.NewAccessServiceClient(d.Conn(d.AdminToken)).ListAccesses, req)) {
		lines = append(lines, page.GetAccesses()...)
		for _, gap := range page.GetGaps() {
			gaps = append(gaps, gap.GetCause())
		}
	}
	return lines, gaps
}

func aboutPerson(name string) *lacunav1.ListAccessesRequest {
	return &lacunav1.ListAccessesRequest{Subjects: []string{name}}
}

// A sight is one thing that a principal was given of a person: a fact, or with seq 0 her name alone.
type sight struct {
	person, principal, call, purpose string
	seq                              uint64
}

type visitor struct {
	name, token string
	conn        *grpc.ClientConn
	isOfficer   bool
}

// A visit is a daemon that is read by every route, with a model of who was given what.
type visit struct {
	*servertest.Daemon
	t        *testing.T
	random   *rand.Rand
	visitors []visitor
	people   []string
	seqs     map[string][]uint64
	claims   map[uint64][]byte
	// sights says of each whether it had to be durable at once.
	sights    map[sight]bool
	consumers int
}

func (v *visit) step() {
	who := v.visitors[v.random.IntN(len(v.visitors))]
	person := v.people[v.random.IntN(len(v.people))]
	hers := v.seqs[person]
	seq := hers[v.random.IntN(len(hers))]
	purpose := []string{"", "support", "fraud"}[v.random.IntN(3)]
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(v.t.Context(), lacunav1.PurposeKey, purpose))
	defer cancel()
	saw := func(call string, seqs ...uint64) {
		for _, seq := range seqs {
			v.sights[sight{person, who.name, call, purpose, seq}] = who.isOfficer && seq != 0
		}
	}
	web := func(call, method, path, body string, seqs ...uint64) {
		httpAs(v.t, v.Daemon, who.token).want(http.StatusOK, method, path, body, "Lacuna-Purpose", purpose)
		saw(call, seqs...)
	}
	ledger := lacunav1.NewLedgerServiceClient(who.conn)
	compliance := lacunav1.NewComplianceServiceClient(who.conn)
	audit := lacunav1.NewAuditServiceClient(who.conn)
	filter := &lacunav1.Filter{Subject: person}
	routes := []func(){
		func() {
			sure(ledger.Get(ctx, &lacunav1.GetRequest{Seq: seq, Payload: v.random.IntN(2) == 0}))
			saw("Get", seq)
		},
		func() {
			pipe := sure(ledger.Pipe(ctx))
			get := &lacunav1.Call{Request: &lacunav1.Call_Get{Get: &lacunav1.GetRequest{Seq: seq, Payload: true}}}
			sure(0, pipe.Send(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{get}}))
			sure(pipe.Recv())
			saw("Get", seq)
		},
		func() {
			drained(lacunav1.Responses(ctx, ledger.Read, &lacunav1.ReadRequest{Filter: filter, Limit: 2}))
			saw("Read", hers[:2]...)
		},
		func() {
			for page, err := range lacunav1.Responses(ctx, ledger.Subscribe, &lacunav1.SubscribeRequest{Filter: filter, Payloads: true}) {
				if sure(page, err).GetCaughtUp() {
					break
				}
			}
			saw("Subscribe", hers...)
		},
		func() {
			drained(lacunav1.Responses(ctx, ledger.Download, &lacunav1.DownloadRequest{Claim: v.claims[seq]}))
			saw("Download", seq)
		},
		func() {
			v.consumers++
			name := fmt.Sprint("consumer-", v.consumers)
			consumers := lacunav1.NewConsumerServiceClient(who.conn)
			sure(consumers.CreateConsumer(ctx, &lacunav1.CreateConsumerRequest{Name: name, Filter: filter}))
			drained(lacunav1.Responses(ctx, consumers.ReadConsumer, &lacunav1.ReadConsumerRequest{Name: name, UntilCaughtUp: true}))
			saw("ReadConsumer", hers...)
		},
		func() { web("Get", "GET", fmt.Sprint("entries/", seq), "", seq) },
		func() { web("Download", "GET", "blobs/"+hex.EncodeToString(v.claims[seq]), "", seq) },
		func() {
			web("Read", "POST", "entries/read", fmt.Sprintf(`{"filter": {"subject": %q}}`, person), hers...)
		},
	}
	if who.isOfficer {
		routes = append(routes,
			func() {
				drained(lacunav1.Responses(ctx, compliance.Find, &lacunav1.FindRequest{Text: "secret of " + person}))
				saw("Find", hers...)
			},
			func() {
				drained(lacunav1.Responses(ctx, compliance.ExportFacts, &lacunav1.ExportFactsRequest{Subject: person}))
				saw("ExportFacts", hers...)
			},
			func() {
				drained(lacunav1.Responses(ctx, audit.Disclose, &lacunav1.DiscloseRequest{Seq: seq}))
				saw("Disclose", seq)
			},
			func() {
				sure(compliance.PlanErasure(ctx, &lacunav1.PlanErasureRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{seq}}}))
				saw("PlanErasure", 0)
			},
			func() {
				hold := sure(compliance.PlaceHold(ctx, &lacunav1.PlaceHoldRequest{Subject: person, Reason: "case"})).GetHold().GetSeq()
				sure(compliance.ListHolds(ctx, new(lacunav1.ListHoldsRequest)))
				sure(compliance.ReleaseHold(ctx, &lacunav1.ReleaseHoldRequest{Hold: hold, Reason: "over"}))
				saw("PlaceHold", 0)
				saw("ListHolds", 0)
			},
			// These give neither content nor a person's name.
			func() {
				sure(audit.Prove(ctx, &lacunav1.ProveRequest{Seq: seq}))
				drained(lacunav1.Responses(ctx, lacunav1.NewConsoleServiceClient(who.conn).ReadOutlines, new(lacunav1.ReadOutlinesRequest)))
			},
		)
	}
	routes[v.random.IntN(len(routes))]()
}

func (v *visit) logged() (sights map[sight]bool, gaps []string) {
	sights = map[sight]bool{}
	for _, person := range v.people {
		var lines []*lacunav1.Access
		lines, gaps = accessesOf(v.t, v.Daemon, aboutPerson(person))
		for _, line := range lines {
			seqs := line.GetSeqs()
			if line.GetNames() > 0 {
				seqs = append(seqs, 0)
			}
			for _, seq := range seqs {
				sights[sight{person, line.GetPrincipal().GetName(), line.GetCall(), line.GetPurpose(), seq}] = true
			}
		}
	}
	return sights, gaps
}

// compare lets the log lack only what need not be durable at once, and came after some earlier sights.
func (v *visit) compare(earlier map[sight]bool, wantGaps ...string) {
	v.t.Helper()
	logged, gaps := v.logged()
	if !slices.Equal(gaps, wantGaps) {
		v.t.Errorf("the gaps are %v, want %v", gaps, wantGaps)
	}
	for s, awaited := range v.sights {
		if _, isEarlier := earlier[s]; !logged[s] && (awaited || isEarlier) {
			v.t.Errorf("the log lacks %+v", s)
		}
	}
	for s := range logged {
		if _, happened := v.sights[s]; !happened {
			v.t.Errorf("the log has %+v, which never happened", s)
		}
	}
}

func startOnFaultDisk(t *testing.T, changes ...func(*server.Options)) (*servertest.Daemon, *faultdisk.Disk) {
	root := t.TempDir()
	disk := faultdisk.New(root)
	return servertest.Start(t, append(changes, func(o *server.Options) {
		o.Data = filepath.Join(root, "data")
		o.Disk = disk.Disk()
	})...), disk
}

func TestAccessesAgreeWithAModelOverEveryRoute(t *testing.T) {
	t.Parallel()
	d, disk := startOnFaultDisk(t, withPurposes)
	v := &visit{
		Daemon: d, t: t, random: rand.New(rand.NewPCG(17, 1)),
		seqs: map[string][]uint64{}, claims: map[uint64][]byte{}, sights: map[sight]bool{},
	}
	for i := range 12 {
		v.people = append(v.people, fmt.Sprintf("person-%c", 'a'+i))
	}
	for i := range 4 * len(v.people) {
		person := v.people[i%len(v.people)]
		// The larger ones take another way out of the daemon.
		payload := fmt.Sprint("secret of ", person, strings.Repeat(" ", i%5*10_000))
		receipt := sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", payload, person)))).GetReceipts()[0]
		v.seqs[person] = append(v.seqs[person], receipt.GetSeq())
		v.claims[receipt.GetSeq()] = receipt.GetClaim()
	}
	for i, roles := range [][]lacunav1.Role{
		{lacunav1.Role_ROLE_READER}, {lacunav1.Role_ROLE_COMPLIANCE, lacunav1.Role_ROLE_AUDITOR}, {lacunav1.Role_ROLE_ADMIN},
	} {
		v.visitors = append(v.visitors, visitor{name: fmt.Sprint("token-", i+1), token: d.Token(roles...), isOfficer: i > 0})
	}
	steps := func() {
		for i := range v.visitors {
			v.visitors[i].conn = d.Conn(v.visitors[i].token)
		}
		for range 150 {
			v.step()
		}
	}
	steps()
	v.compare(v.sights)
	d.Restart()
	v.compare(v.sights)

	earlier := maps.Clone(v.sights)
	steps()
	disk.Stop()
	d.Damaged = true
	d.Stop()
	d.Damaged = false
	sure(disk.Lose(faultdisk.Loss{}))
	d.Restart()
	v.compare(earlier, lacunav1.GapCrash)

	for _, path := range sure(filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "access", "*"))) {
		if file := sure(os.ReadFile(path)); bytes.Contains(file, []byte("person-")) || bytes.Contains(file, []byte("secret")) {
			t.Errorf("%s holds a name or a search text", path)
		}
	}
}

func TestOnlyWhatWasGivenIsLogged(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	admin := httpAs(t, d, d.AdminToken)
	parted := ledgertest.Fact("s", `{"name": "Ada Example", "amount": 5}`)
	parted.Personal = []*lacunav1.PersonalField{{Subject: "Ada Example", Pointer: "/name"}}
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "hers", "Ada Example"), parted, ledgertest.Fact("s", "nobody's"))))
	sure(d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: 1, Payload: true}))
	erased := admin.want(http.StatusOK, "POST", "erasures", `{"erasure": {"subject": "Ada Example", "reason": "asked"}}`)
	for payloads, want := range map[bool][]uint64{false: nil, true: {2, 3}} {
		conn := d.Conn(d.Token(lacunav1.Role_ROLE_READER))
		name := sure(lacunav1.NewAdminServiceClient(conn).GetStatus(t.Context(), new(lacunav1.GetStatusRequest))).GetCaller().GetPrincipal().GetName()
		drained(lacunav1.Responses(t.Context(), lacunav1.NewLedgerServiceClient(conn).Read, &lacunav1.ReadRequest{Payloads: payloads}))
		var got []uint64
		lines, _ := accessesOf(t, d, &lacunav1.ListAccessesRequest{Principal: name})
		for _, line := range lines {
			got = append(got, line.GetSeqs()...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with payloads %v the log has the facts %v, want %v", payloads, got, want)
		}
	}
	lines, _ := accessesOf(t, d, &lacunav1.ListAccessesRequest{Erasure: gjson.Get(erased.body, "erasure.seq").Uint()})
	if len(lines) != 2 || !slices.Equal(lines[0].GetSeqs(), []uint64{1}) || !slices.Equal(lines[1].GetSeqs(), []uint64{2}) {
		t.Errorf("the erasure's facts were given to %v", lines)
	}
	wantText(t, admin.want(http.StatusNotFound, "POST", "accesses", `{"subjects": ["Ada Example"]}`).body, "has been erased")
}

func TestWhateverAnErasureTakesItsReadersAreFoundByIt(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	compliance := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken))
	fact := ledgertest.Fact("s", "terms", "Ada Example")
	fact.Actor = "Max Roe"
	fact.View = []byte("shown")
	receipt := sure(d.Ledger().Append(t.Context(), batchOf(fact, ledgertest.Fact("s", "other", "Bob Lane")))).GetReceipts()[0]
	read := drained(lacunav1.Responses(t.Context(), d.Ledger().Read, &lacunav1.ReadRequest{Context: true}))
	view := read[0].GetEntries()[0].GetView()
	sure(compliance.PlanErasure(t.Context(), &lacunav1.PlanErasureRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{receipt.GetSeq()}}}))
	if lines, _ := accessesOf(t, d, aboutPerson("Max Roe")); len(lines) != 1 || lines[0].GetNames() != 1 || lines[0].GetFacts() != 0 {
		t.Errorf("the actor's name was given to %v", lines)
	}
	for _, target := range []*lacunav1.ErasureRequest{{Blob: view.GetClaim()}, {Subject: "Max Roe"}, {Subject: "Ada Example"}} {
		target.Reason = "asked"
		erased := sure(compliance.ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: target}))
		lines, _ := accessesOf(t, d, &lacunav1.ListAccessesRequest{Erasure: erased.GetErasure().GetSeq()})
		if len(lines) == 0 || lines[0].GetCall() != "Read" || !slices.Equal(lines[0].GetSeqs(), []uint64{receipt.GetSeq()}) {
			t.Errorf("what the erasure of %v took was given to %v", target, lines)
		}
		sawName := slices.ContainsFunc(lines, func(line *lacunav1.Access) bool { return line.GetCall() == "PlanErasure" && line.GetNames() == 1 })
		if sawName != (target.GetSubject() == "Ada Example") {
			t.Errorf("for the erasure of %v the log has %v, and the plan showed only her name", target, lines)
		}
	}
}

func TestADownloadOfSharedContentCountsForTheFactsThatCiteIt(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	upload := sure(d.Ledger().Upload(t.Context()))
	sure(0, upload.Send(&lacunav1.UploadRequest{Shared: true, Data: []byte("terms")}))
	blob := sure(upload.CloseAndRecv())
	citing := &lacunav1.NewFact{Stream: "s", Type: "t", PayloadRef: blob.GetRef(), Subjects: []string{"ada"}}
	sure(d.Ledger().Append(t.Context(), batchOf(citing, ledgertest.Fact("s", "x", "bob"))))
	drained(lacunav1.Responses(t.Context(), d.Ledger().Download, &lacunav1.DownloadRequest{Claim: blob.GetClaim()}))
	hers, _ := accessesOf(t, d, aboutPerson("ada"))
	his, _ := accessesOf(t, d, aboutPerson("bob"))
	if len(hers) != 1 || hers[0].GetFacts() != 1 || his != nil {
		t.Errorf("the log has %v for her, and %v for him", hers, his)
	}
}

func TestWhileTheAccessLogCannotBeWrittenOnlyOfficersReadsAreRefused(t *testing.T) {
	t.Parallel()
	d, disk := startOnFaultDisk(t)
	admin := httpAs(t, d, d.AdminToken)
	reader := httpAs(t, d, d.Token(lacunav1.Role_ROLE_READER))
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "hers", "ada"), ledgertest.Fact("s", strings.Repeat("x", 50_000), "bob"))))
	disk.Decide(func(op durable.Op) faultdisk.Fault {
		if strings.Contains(op.Path, "/access") {
			return faultdisk.Fault{Err: syscall.ENOSPC}
		}
		return faultdisk.Fault{}
	})
	c := sure(client.Dial(d.Addr, client.Options{Token: d.AdminToken, RetryFor: -1}))
	defer c.Close()
	for seq := uint64(2); seq <= 3; seq++ {
		_, err := d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: seq, Payload: true})
		wantRefusal(t, err, codes.ResourceExhausted, lacunav1.ReasonDiskFull)
		_, err = c.Get(t.Context(), seq, client.WithPayload)
		wantText(t, fmt.Sprint(err), "must be in the access log")
	}
	reader.want(http.StatusOK, "GET", "entries/2", "")
	wantText(t, statusJSON(admin).Get("troubles").String(), `"access_log"`)
	admin.want(http.StatusOK, "POST", "holds", `{"subject": "bob", "reason": "case"}`)
	admin.want(http.StatusOK, "GET", "holds", "")
	admin.want(http.StatusOK, "POST", "erasures/plan", `{"erasure": {"subject": "ada"}}`)
	admin.want(http.StatusOK, "POST", "erasures", `{"erasure": {"subject": "ada", "reason": "asked"}}`)
	if lines, gaps := accessesOf(t, d, &lacunav1.ListAccessesRequest{Fact: 2}); len(lines) != 1 || gaps != nil {
		t.Errorf("fact 2 was given to %v, with the gaps %v", lines, gaps)
	}
	if failed := d.Log(); strings.Contains(failed, "a call failed") {
		t.Error(failed)
	}
	disk.Decide(nil)
	admin.want(http.StatusOK, "GET", "entries/3", "")
	if troubles := statusJSON(admin).Get("troubles").String(); strings.Contains(troubles, `"access_log"`) {
		t.Error(troubles)
	}
}

func TestRefusalsAreCountedWithoutACallersText(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, withPurposes)
	writer := httpAs(t, d, d.Token(lacunav1.Role_ROLE_WRITER))
	for i := range 20 {
		httpAs(t, d, fmt.Sprint("stranger-", i)).want(http.StatusUnauthorized, "GET", "entries/0", "", "Lacuna-Purpose", fmt.Sprint("p", i))
		writer.want(http.StatusForbidden, "GET", "entries/0", "", "Lacuna-Purpose", fmt.Sprint("p", i))
	}
	writer.want(http.StatusOK, "POST", "pipe", `{"calls": [{"get": {}}]}`)
	for _, unknown := range []string{"curiosity", "Ådå"} {
		refused := httpAs(t, d, d.AdminToken).want(http.StatusBadRequest, "GET", "entries/0", "", "Lacuna-Purpose", unknown)
		wantText(t, refused.body, "must be one of: support, fraud")
	}
	var got []string
	lines, _ := accessesOf(t, d, &lacunav1.ListAccessesRequest{Refused: true})
	counts := map[string]uint64{}
	for _, line := range lines {
		counts[fmt.Sprint(line.GetPrincipal().GetName(), " ", line.GetCall(), line.GetPurpose(), " ", line.GetRefusal())] += line.GetRefused()
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		got = append(got, fmt.Sprint(what, " ", counts[what]))
	}
	if want := []string{" Get unauthenticated 20", "first-admin Get purpose 2", "token-1 Get denied 21"}; !slices.Equal(got, want) {
		t.Errorf("the refusals are %q, want %q", got, want)
	}
}

func TestADaysDigestIsInTheChainAndItsSegmentsExpireEverywhere(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	store := filepath.Join(t.TempDir(), "store")
	d := servertest.Start(t, func(o *server.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		o.Config.Tenants = map[string]config.Tenant{"default": {Snapshots: config.Snapshots{Store: store}}}
	})
	admin := httpAs(t, d, d.AdminToken)
	segments := func(in string) []string { return sure(filepath.Glob(filepath.Join(in, "access", "2*"))) }
	findings := func() string { return admin.want(http.StatusOK, "POST", "verification", `{}`).body }
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "hers", "ada"))))
	admin.want(http.StatusOK, "GET", "entries/1", "")
	ahead.Add(int64(48 * time.Hour))
	d.Restart()
	waitUntil(t, "the digest is in the chain", func() bool { return statusJSON(admin).Get("size").Uint() == 3 })
	wantText(t, admin.want(http.StatusOK, "GET", "entries/2", "").body, `"access_digest"`)
	admin.want(http.StatusOK, "POST", "snapshots", `{}`)

	here, there := d.Dir.TenantDir("default"), filepath.Join(store, "data")
	segment := segments(here)[0]
	sure(0, os.Rename(segment, segment+".away"))
	wantText(t, findings(), "damaged-access-log", "are not those that this entry has the digest of")
	sure(0, os.Rename(segment+".away", segment))
	if len(segments(there)) != 1 {
		t.Fatal("the store lacks the segment")
	}

	ahead.Add(int64(400 * 24 * time.Hour))
	d.Restart()
	waitUntil(t, "the segment has expired", func() bool { return len(segments(here))+len(segments(there)) == 0 })
	if found := findings(); strings.Contains(found, "damaged") {
		t.Error(found)
	}
	if lines, gaps := accessesOf(t, d, aboutPerson("ada")); lines != nil || !slices.Equal(gaps, []string{lacunav1.GapExpired}) {
		t.Errorf("the log has %v, with the gaps %v", lines, gaps)
	}
}
