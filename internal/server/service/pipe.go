package service

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/given"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxPipeWorkers is how many requests of one pipe are worked on at once.
	maxPipeWorkers = 8
	// pipeResponseSize is the most that results are gathered to. A larger result goes alone.
	pipeResponseSize = 256 << 10
	// jobSize is about what a call or a receipt takes in memory until it is answered.
	jobSize = 256
)

// A pipe's workers take turns to receive. Each then answers what it received,
// so a lone call is never handed from one goroutine to another.
type pipe struct {
	*admission.Call
	log         *slog.Logger
	append, get *admission.Method

	workers   sync.WaitGroup
	idle      atomic.Int32
	receiving sync.Mutex // held while receiving, and over the next two fields
	started   int        // workers
	drained   bool

	sending sync.Mutex // held while sending
	mu      sync.Mutex
	outbox  []sizedResult
}

type sizedResult struct {
	*lacunav1.Result
	size   int
	room   *admission.Reservation // of a large fact
	tenant *tenant.Tenant
}

func (l ledgerService) Pipe(stream lacunav1.LedgerService_PipeServer) error {
	p := &pipe{
		Call: admission.CallOf(stream.Context()), log: l.Gate.Log, started: 1,
		append: l.Gate.NewMethod(lacunav1.LedgerService_Append_FullMethodName),
		get:    l.Gate.NewMethod(lacunav1.LedgerService_Get_FullMethodName),
	}
	p.work()
	p.workers.Wait()
	return nil
}

func (p *pipe) work() {
	if err := p.answerAll(); !errors.Is(err, io.EOF) {
		p.End(err)
	}
}

func (p *pipe) answerAll() (err error) {
	defer refusal.RecoverAs(&err, p.log)
	for {
		req, held, err := p.next()
		if err != nil {
			held.Release()
			return err
		}
		if err := p.answer(req.GetCalls(), held); err != nil {
			return err
		}
	}
}

func (p *pipe) next() (req *lacunav1.PipeRequest, held admission.Grant, err error) {
	p.idle.Add(1)
	p.receiving.Lock()
	defer p.receiving.Unlock()
	if p.drained {
		return nil, admission.Grant{}, io.EOF
	}
	req = new(lacunav1.PipeRequest)
	held, err = p.Receive(req)
	p.drained = err != nil
	idle := p.idle.Add(-1)
	if idle == 0 && !p.drained && p.started < maxPipeWorkers {
		p.started++
		p.workers.Go(p.work)
	}
	return req, held, err
}

// A job is one call of a pipe. It may wait long for the client, so once the facts
// are gone it holds nothing of the request: one string would keep the whole.
type job struct {
	tag    uint64
	trace  string
	method *admission.Method
	tenant *tenant.Tenant
	err    error

	// Of an append:
	origin   string
	facts    []*lacunav1.NewFact
	receipts []*lacunav1.Receipt
	proofs   bool

	read admission.Read // of a get
}

func (p *pipe) answer(calls []*lacunav1.Call, held admission.Grant) error {
	started := time.Now()
	jobs := make([]job, len(calls))
	for i, call := range calls {
		jobs[i].tag = call.GetTag()
		if parent := call.GetTraceparent(); len(parent) == lacunav1.TraceSize {
			jobs[i].trace = strings.Clone(parent)
		}
		jobs[i].err = p.check(&jobs[i], call, started)
	}
	clear(calls)
	p.appendAll(jobs, held)
	if err := p.ConfirmLead(started); err != nil {
		return err
	}

	// The jobs of a large request are what a client that does not read costs most.
	var kept int64
	for i := range jobs {
		kept += jobSize * int64(1+len(jobs[i].receipts))
	}
	results := make([]sizedResult, 0, min(len(jobs), 1024))
	size := 0
	for i := range jobs {
		result := p.finish(&jobs[i], started)
		jobs[i] = job{} // its receipts now have their proofs
		results = append(results, result)
		size += result.size
		// A large fact goes at once: the next may have to wait for its room.
		if size >= pipeResponseSize || result.room != nil || i == len(jobs)-1 {
			if err := p.reply(results, kept); err != nil {
				return err
			}
			clear(results) // a fact must not outlive its room
			results = results[:0]
			size = 0
		}
	}
	return nil
}

// check fills in a job, and says why it is refused.
func (p *pipe) check(j *job, call *lacunav1.Call, now time.Time) (err error) {
	batch := call.GetAppend()
	switch {
	case batch != nil:
		j.method = p.append
	case call.GetGet() != nil:
		j.method = p.get
	default:
		j.method = p.Method
		return &chain.FieldError{Field: "request", Problem: "must be append or get"}
	}
	if err := p.Permit(j.method, now); err != nil {
		return err
	}
	j.tenant, err = p.TenantNamed(cmp.Or(batch.GetTenant(), call.GetGet().GetTenant()))
	if err != nil {
		return err
	}
	if batch == nil {
		j.read = reader(j.tenant, call.GetGet())
		return nil
	}
	if batch.GetAfterId() != "" {
		return &chain.FieldError{Field: "after_id", Problem: "cannot be used in a pipe, where it would hold other calls up"}
	}
	if err := checkProofs(batch); err != nil {
		return err
	}
	j.origin = strings.Clone(batch.GetOrigin())
	j.facts = batch.GetFacts()
	j.proofs = batch.GetProofs()
	return nil
}

// appendAll gives each tenant's appends one sync. It lets go of the facts and
// their budget, since the client may be slow to take the results.
func (p *pipe) appendAll(jobs []job, held admission.Grant) {
	defer held.Release()
	byTenant := map[*tenant.Tenant][]*job{}
	for i := range jobs {
		if j := &jobs[i]; j.err == nil && j.method == p.append {
			byTenant[j.tenant] = append(byTenant[j.tenant], j)
		}
	}
	for t, appends := range byTenant {
		batches := make([]ingest.Call, len(appends))
		for i, j := range appends {
			batches[i] = ingest.Call{Facts: j.facts, Origin: j.origin}
			j.facts = nil
		}
		t.Ledger.AppendEach(p.Context(), p.Caller.Principal, batches)
		for i, j := range appends {
			j.receipts = batches[i].Receipts
			j.err = batches[i].Err
		}
	}
}

// finish reads the fact of a get, or proves the facts of an append, and counts the call.
func (p *pipe) finish(j *job, started time.Time) sizedResult {
	var room *admission.Reservation
	result := &lacunav1.Result{Tag: j.tag}
	if j.err == nil && j.method == p.append {
		appended := new(lacunav1.Result_Append)
		appended.Append, j.err = acknowledge(j.tenant, j.receipts, j.proofs)
		result.Response = appended
	} else if j.err == nil {
		got := new(lacunav1.Result_Get)
		got.Get, room, j.err = p.ReadFact(j.tenant, j.read)
		result.Response = got
	}
	outcome := p.Outcome(j.method, j.tenant, j.err, started)
	p.Trace(j.method, j.trace, started, outcome)
	if j.err != nil {
		result.Response = failureOf(outcome)
	}
	return sizedResult{result, result.SizeVT(), room, j.tenant}
}

func failureOf(outcome *status.Status) *lacunav1.Result_Failure {
	s := outcome.Proto()
	return &lacunav1.Result_Failure{Failure: &lacunav1.Failure{Code: s.GetCode(), Message: s.GetMessage(), Details: s.GetDetails()}}
}

// account puts the gets among results into the access log, with one sync at most
// for each run of one tenant's. Those that the log refuses become failures.
func (p *pipe) account(results []sizedResult) {
	for len(results) > 0 {
		t := results[0].tenant
		var found given.Finder
		count := 0
		for ; count < len(results) && results[count].tenant == t; count++ {
			found.AddEntry(results[count].GetGet().GetEntry())
		}
		if err := p.Account(p.get, t, &found); err != nil {
			failure := failureOf(refusal.StatusOf(err, p.log))
			for i := range results[:count] {
				if results[i].GetGet() != nil {
					results[i].Response = failure
					results[i].size = results[i].SizeVT()
				}
			}
		}
		results = results[count:]
	}
}

// reply returns once results are sent, with whatever other workers finished
// meanwhile. kept is the memory that the worker holds until then.
func (p *pipe) reply(results []sizedResult, kept int64) (err error) {
	drop := p.CountUnsent(kept, maxPipeWorkers)
	defer drop()
	p.account(results)
	p.mu.Lock()
	p.outbox = append(p.outbox, results...)
	p.mu.Unlock()

	p.sending.Lock()
	defer p.sending.Unlock()
	p.mu.Lock()
	results = p.outbox
	p.outbox = nil
	p.mu.Unlock()
	for len(results) > 0 && err == nil {
		count := 1
		size := results[0].size
		for count < len(results) && size+results[count].size <= pipeResponseSize {
			size += results[count].size
			count++
		}
		err = p.send(results[:count])
		clear(results[:count])
		results = results[count:]
	}
	for _, unsent := range results {
		if unsent.room != nil {
			unsent.room.Release()
		}
	}
	return err
}

func (p *pipe) send(results []sizedResult) error {
	response := &lacunav1.PipeResponse{Results: make([]*lacunav1.Result, len(results))}
	var rooms []*admission.Reservation
	for i, result := range results {
		response.Results[i] = result.Result
		if result.room != nil {
			rooms = append(rooms, result.room)
		}
	}
	if rooms == nil {
		return p.SendMsg(response)
	}
	return p.SendReserved(response, rooms...)
}
