package server

import (
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/query"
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
	*call
	append, get *method

	workers   sync.WaitGroup
	idle      atomic.Int32
	reception sync.Mutex // held while receiving, and over the next two fields
	hired     int
	drained   bool

	dispatch sync.Mutex // held while sending
	mu       sync.Mutex
	outbox   []sizedResult
}

type sizedResult struct {
	*lacunav1.Result
	size   int
	parcel *parcel // of a large fact
}

func (l ledgerService) Pipe(stream lacunav1.LedgerService_PipeServer) error {
	p := &pipe{
		call: callOf(stream.Context()), hired: 1,
		append: l.s.newMethod(lacunav1.LedgerService_Append_FullMethodName),
		get:    l.s.newMethod(lacunav1.LedgerService_Get_FullMethodName),
	}
	p.work()
	p.workers.Wait()
	return nil
}

func (p *pipe) work() {
	if err := p.answerAll(); !errors.Is(err, io.EOF) {
		p.end(err)
	}
}

func (p *pipe) answerAll() (err error) {
	defer recoverAs(&err, p.s.log)
	for {
		req, held, err := p.next()
		if err != nil {
			held.release()
			return err
		}
		if err := p.answer(req.GetCalls(), held); err != nil {
			return err
		}
	}
}

func (p *pipe) next() (req *lacunav1.PipeRequest, held grant, err error) {
	p.idle.Add(1)
	p.reception.Lock()
	defer p.reception.Unlock()
	if p.drained {
		return nil, grant{}, io.EOF
	}
	req = new(lacunav1.PipeRequest)
	held, err = p.receive(req)
	if p.drained = err != nil; p.idle.Add(-1) == 0 && !p.drained && p.hired < maxPipeWorkers {
		p.hired++
		p.workers.Go(p.work)
	}
	return req, held, err
}

// A job is one call of a pipe. It may wait long for the client, so once the facts
// are gone it holds nothing of the request: one string would keep the whole.
type job struct {
	tag    uint64
	method *method
	tenant *tenant
	origin string
	err    error

	facts    []*lacunav1.NewFact
	receipts []*lacunav1.Receipt
	proofs   bool

	include query.Include
	seq     uint64
}

func (p *pipe) answer(calls []*lacunav1.Call, held grant) error {
	started := time.Now()
	jobs := make([]job, len(calls))
	for i, call := range calls {
		jobs[i].tag = call.GetTag()
		jobs[i].err = p.check(&jobs[i], call, started)
	}
	clear(calls)
	p.appendAll(jobs, held)

	// The jobs of a large request are what a client that does not read costs most.
	var kept int64
	for i := range jobs {
		kept += jobSize * int64(1+len(jobs[i].receipts))
	}
	kept = min(kept, p.s.bounds.maxUnsent/(2*maxPipeWorkers)) // one pipe alone is never too much
	results := make([]sizedResult, 0, min(len(jobs), 1024))
	size := 0
	for i := range jobs {
		result := p.finish(&jobs[i], started)
		jobs[i] = job{} // its receipts now have their proofs
		results = append(results, result)
		size += result.size
		// A parcel goes at once: the next fact may have to wait for its room.
		if size >= pipeResponseSize || result.parcel != nil || i == len(jobs)-1 {
			if err := p.reply(results, kept); err != nil {
				return err
			}
			clear(results) // a fact must not outlive its parcel
			results, size = results[:0], 0
		}
	}
	return nil
}

func (p *pipe) check(j *job, call *lacunav1.Call, now time.Time) (err error) {
	var tenant string
	switch request := call.GetRequest().(type) {
	case *lacunav1.Call_Append:
		j.method, tenant = p.append, request.Append.GetTenant()
		j.origin = strings.Clone(request.Append.GetOrigin())
	case *lacunav1.Call_Get:
		j.method, tenant = p.get, request.Get.GetTenant()
		j.seq, j.include = request.Get.GetSeq(), includeOf(request.Get)
		j.origin = strings.Clone(request.Get.GetOrigin())
	default:
		j.method = p.method
		return &chain.FieldError{Field: "request", Problem: "must be append or get"}
	}
	if err := p.permit(j.method, now); err != nil {
		return err
	}
	if j.tenant, err = p.tenantNamed(tenant); err != nil {
		return err
	}
	request := call.GetAppend()
	if request.GetAfterId() != "" {
		return &chain.FieldError{Field: "after_id", Problem: "cannot be used in a pipe, where it would hold other calls up"}
	}
	if err := checkProofs(request); err != nil {
		return err
	}
	j.facts, j.proofs = request.GetFacts(), request.GetProofs()
	return nil
}

// appendAll gives each tenant's appends one sync. It lets go of the facts and
// their budget, since the client may be slow to take the results.
func (p *pipe) appendAll(jobs []job, held grant) {
	defer held.release()
	byTenant := map[*tenant][]*job{}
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
		t.ledger.AppendEach(p.ctx, p.Principal, batches)
		for i, j := range appends {
			j.receipts, j.err = batches[i].Receipts, batches[i].Err
		}
	}
}

func (p *pipe) finish(j *job, started time.Time) sizedResult {
	var room *parcel
	result, err := &lacunav1.Result{Tag: j.tag}, j.err
	if err == nil && j.method == p.append {
		appended := new(lacunav1.Result_Append)
		appended.Append, err = j.tenant.acknowledge(j.receipts, j.proofs)
		result.Response = appended
	} else if err == nil {
		got := new(lacunav1.Result_Get)
		got.Get, room, err = p.readParcel(j.tenant, func() (*lacunav1.GetResponse, error) {
			return j.tenant.get(j.seq, j.origin, j.include)
		})
		result.Response = got
	}
	outcome := p.s.statusOf(j.method, err)
	if err != nil {
		failure := outcome.Proto()
		result.Response = &lacunav1.Result_Failure{Failure: &lacunav1.Failure{Code: failure.GetCode(), Message: failure.GetMessage(), Details: failure.GetDetails()}}
	}
	j.method.meter.observe(outcome.Code(), started)
	return sizedResult{result, result.SizeVT(), room}
}

// reply returns once results are sent, with whatever other workers finished
// meanwhile. kept is the memory that the worker holds until then.
func (p *pipe) reply(results []sizedResult, kept int64) (err error) {
	if kept > smallResponse {
		p.s.bounds.addUnsent(p.call, kept)
		defer p.s.bounds.dropUnsent(p.call, kept)
	}
	p.mu.Lock()
	p.outbox = append(p.outbox, results...)
	p.mu.Unlock()

	p.dispatch.Lock()
	defer p.dispatch.Unlock()
	p.mu.Lock()
	results, p.outbox = p.outbox, nil
	p.mu.Unlock()
	for len(results) > 0 && err == nil {
		count, size := 1, results[0].size
		for count < len(results) && size+results[count].size <= pipeResponseSize {
			size += results[count].size
			count++
		}
		err = p.send(results[:count])
		clear(results[:count])
		results = results[count:]
	}
	for _, unsent := range results {
		if unsent.parcel != nil {
			unsent.parcel.release()
		}
	}
	return err
}

func (p *pipe) send(results []sizedResult) error {
	response := &lacunav1.PipeResponse{Results: make([]*lacunav1.Result, len(results))}
	var parcels []*parcel
	for i, result := range results {
		response.Results[i] = result.Result
		if result.parcel != nil {
			parcels = append(parcels, result.parcel)
		}
	}
	if parcels == nil {
		return p.SendMsg(response)
	}
	return p.SendMsg(parcelled{response, parcels})
}
