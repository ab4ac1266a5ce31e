package clustersim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	clientCount  = 4
	secondTenant = "second"
)

// A person has facts that one client writes, and then perhaps erases.
type person struct {
	tenant, name string
	factIDs      []string
	// doomed is set before her erasure is asked for, and erased once that has returned.
	doomed, erased atomic.Bool
	// retired names the members that her complete erasure has given up.
	retired []string
}

// A fact is one that was acknowledged.
type fact struct {
	*person
	id      string
	receipt *lacunav1.Receipt
	digest  [sha256.Size]byte
	isLarge bool
}

type signed struct {
	tenant, by string
	chain.Checkpoint
}

// answers is all that the cluster has told its clients.
type answers struct {
	facts       list[fact]
	forgotten   list[*person] // whose erasure is complete
	checkpoints list[signed]
}

// A list only grows.
type list[Item any] struct {
	mu    sync.Mutex
	items []Item
}

func (l *list[Item]) add(item Item) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[Item]) all() []Item {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.items
}

// A client calls any member, and repeats a write until it is acknowledged.
type client struct {
	*world
	// steps chooses what to do, and routes whom to call, so that a retry changes no step.
	steps, routes *rand.Rand
	people        *sync.WaitGroup
}

func (w *world) startClients(people *sync.WaitGroup) {
	for number := range uint64(clientCount) {
		c := client{world: w, steps: w.stream(10 + number), routes: w.stream(20 + number), people: people}
		people.Go(func() { c.run(number) })
	}
}

func (c client) run(number uint64) {
	tenants := []string{datadir.DefaultTenant}
	// Each writes at least one person, and the first erases hers.
	for round := 0; c.ctx.Err() == nil && (round == 0 || !c.ending.Load()); round++ {
		if round == 1+int(number) && c.createTenant() {
			tenants = append(tenants, secondTenant)
		}
		p := &person{tenant: tenants[c.steps.IntN(len(tenants))], name: fmt.Sprintf("person-%d-%d-x", number, round)}
		for range 1 + c.steps.IntN(4) {
			c.write(p)
			c.look()
			c.sleep(time.Duration(c.steps.Int64N(int64(electionTimeout / 2))))
		}
		if c.steps.IntN(3) == 0 || round == 0 && number == 0 {
			c.erase(p)
		}
	}
}

func (c client) callUntilDone(what string, do func(context.Context, *grpc.ClientConn) error) bool {
	return c.insist(what, func() error { return c.anyMember(c.routes).call(do) })
}

func (c client) createTenant() bool {
	return c.callUntilDone("the second tenant is not made", func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := lacunav1.NewAdminServiceClient(conn).CreateTenant(ctx, &lacunav1.CreateTenantRequest{Tenant: secondTenant})
		if status.Code(err) == codes.AlreadyExists {
			return nil
		}
		return err
	})
}

// content returns so many bytes, of which only the first few are noise. The rest costs the disks nothing.
func (c client) content(size, noise int) []byte {
	content := make([]byte, size)
	for i := range noise {
		content[i] = byte(c.steps.Uint32())
	}
	return content
}

func (c client) write(p *person) {
	id := fmt.Sprint(p.name, len(p.factIDs))
	p.factIDs = append(p.factIDs, id)
	content := c.content(200, 200)
	isLarge := false
	switch choice := c.steps.IntN(30); {
	case choice == 0:
		content = c.content(blobstore.MaxSealSize+1, 20_000)
		isLarge = true
	case choice < 12 && c.seed%16 == 6: // in a few runs the Raft log grows until it is compacted under load
		content = c.content(400_000, 400_000)
	}
	f := &lacunav1.NewFact{Id: id, Stream: "loans", Type: "loan.noted", Subjects: []string{p.name}, Payload: content}
	if isLarge {
		f.Payload = nil
		f.PayloadRef = c.upload(p.tenant, content)
	}
	c.callUntilDone("a fact does not land", func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := lacunav1.NewLedgerServiceClient(conn).Append(ctx, &lacunav1.AppendRequest{Tenant: p.tenant, Facts: []*lacunav1.NewFact{f}})
		if status.Code(err) == codes.NotFound {
			c.report(lost, "fact %s is refused: %v", id, err)
		}
		if err == nil {
			c.answers.facts.add(fact{person: p, id: id, receipt: response.GetReceipts()[0], digest: sha256.Sum256(content), isLarge: isLarge})
			c.counts.add(factsLanded)
		}
		return err
	})
}

func (c client) upload(tenant string, content []byte) (ref string) {
	c.callUntilDone("an upload does not land", func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := lacunav1.NewLedgerServiceClient(conn).Upload(ctx)
		if err != nil {
			return err
		}
		for part := range slices.Chunk(content, 256<<10) {
			_ = stream.Send(&lacunav1.UploadRequest{Tenant: tenant, Data: part}) // CloseAndRecv gives the cause of a failure
		}
		uploaded, err := stream.CloseAndRecv()
		ref = uploaded.GetRef()
		return err
	})
	c.counts.add("large uploads")
	return ref
}

// look reads a fact, most often one of the newest, and takes a checkpoint. Either call may fail, and neither may be wrong.
func (c client) look() {
	facts := c.answers.facts.all()
	if len(facts) == 0 {
		return
	}
	back := min(int(c.routes.ExpFloat64()*5), len(facts)-1)
	f := facts[len(facts)-1-back]
	m := c.anyMachine(c.routes)
	_ = m.call(func(ctx context.Context, conn *grpc.ClientConn) error {
		if err := c.read(ctx, conn, f); err != nil {
			return err
		}
		response, err := lacunav1.NewAuditServiceClient(conn).GetCheckpoint(ctx, &lacunav1.GetCheckpointRequest{Tenant: f.tenant})
		if err == nil && c.noteCheckpoint(f.tenant, m, response.GetCheckpoint()).Size <= chain.Seq(f.receipt.GetSeq()) {
			c.report(lost, "a checkpoint through %s leaves out fact %s", m.name, f.id)
		}
		return err
	})
}

// read fails if it gets no answer, and reports a wrong one.
func (w *world) read(ctx context.Context, conn *grpc.ClientConn, f fact) error {
	wasErased := f.erased.Load()
	ledger := lacunav1.NewLedgerServiceClient(conn)
	response, err := ledger.Get(ctx, &lacunav1.GetRequest{Tenant: f.tenant, Seq: f.receipt.GetSeq(), Payload: true})
	e := response.GetEntry()
	content := e.GetPayload().GetData()
	if err == nil && f.isLarge && e.GetErased() == nil {
		content, err = download(ctx, ledger, f)
		if err != nil && f.doomed.Load() {
			return err
		}
	}
	id := f.id
	switch code := status.Code(err); {
	case code == codes.NotFound || code == codes.OutOfRange || code == codes.DataLoss:
		w.report(lost, "fact %s is not read: %v", id, err)
	case err != nil:
		return err
	case !bytes.Equal(e.GetHash(), f.receipt.GetHash()):
		w.report(lost, "another entry has the place of fact %s", id)
	case e.GetErased() != nil && f.doomed.Load():
	case wasErased:
		w.report(stale, "fact %s is read", id)
	case sha256.Sum256(content) != f.digest:
		w.report(lost, "fact %s has lost its content: %.300v", id, e.GetPayload())
	}
	w.counts.add("reads checked")
	return nil
}

func download(ctx context.Context, ledger lacunav1.LedgerServiceClient, f fact) (content []byte, _ error) {
	stream, err := ledger.Download(ctx, &lacunav1.DownloadRequest{Tenant: f.tenant, Claim: f.receipt.GetClaim()})
	for err == nil {
		var part *lacunav1.DownloadResponse
		part, err = stream.Recv()
		content = append(content, part.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return content, nil
	}
	return nil, err
}

func (w *world) readEverything() {
	random := w.stream(3)
	for _, f := range w.answers.facts.all() {
		w.insist("a fact is not read", func() error {
			return w.anyMember(random).call(func(ctx context.Context, conn *grpc.ClientConn) error { return w.read(ctx, conn, f) })
		})
	}
}

// erase leaves the wait for the completion to another goroutine, since that needs every member.
func (c client) erase(p *person) {
	p.doomed.Store(true)
	var erasure *lacunav1.Erasure
	request := &lacunav1.ErasePayloadRequest{Tenant: p.tenant, Erasure: &lacunav1.ErasureRequest{
		Subjects: []string{p.name}, Reason: "she has asked", Spellings: lacunav1.Answer_ANSWER_LEAVE,
	}}
	ordered := c.callUntilDone("an erasure is not ordered", func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := lacunav1.NewComplianceServiceClient(conn).ErasePayload(ctx, request)
		erasure = response.GetErasure()
		if err == nil && erasure == nil {
			erasure, err = c.findErasure(ctx, conn, p)
		}
		return err
	})
	if !ordered {
		return
	}
	p.erased.Store(true)
	c.routes = c.stream(c.routes.Uint64())
	c.people.Go(func() { c.awaitCompletion(p, erasure) })
}

// findErasure is for an order that has landed although its caller was not told so. Her name then matches nothing.
func (c client) findErasure(ctx context.Context, conn *grpc.ClientConn, p *person) (*lacunav1.Erasure, error) {
	facts := c.answers.facts.all()
	f := facts[slices.IndexFunc(facts, func(f fact) bool { return f.person == p })]
	response, err := lacunav1.NewLedgerServiceClient(conn).Get(ctx, &lacunav1.GetRequest{Tenant: p.tenant, Seq: f.receipt.GetSeq()})
	marker := response.GetEntry().GetErased()
	if err == nil && marker == nil {
		c.report(lost, "the name %s matches nothing, and her fact is not erased", p.name)
	}
	return &lacunav1.Erasure{Seq: marker.GetErasure()}, err
}

func (c client) awaitCompletion(p *person, erasure *lacunav1.Erasure) {
	request := &lacunav1.GetErasureRequest{Tenant: p.tenant, Seq: erasure.GetSeq()}
	complete := erasure.GetComplete() || c.callUntilDone("an erasure does not complete", func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := lacunav1.NewComplianceServiceClient(conn).GetErasure(ctx, request)
		erasure = response.GetErasure()
		if err == nil && !erasure.GetComplete() {
			c.sleep(2 * electionTimeout)
			return fmt.Errorf("it is %v", erasure)
		}
		return err
	})
	if !complete {
		return
	}
	p.retired = erasure.GetRetired()
	c.answers.forgotten.add(p)
	c.counts.add(erasuresDone)
	for _, m := range c.machines {
		c.checkErasuresOf(m, p)
	}
	if c.routes.IntN(3) == 0 {
		c.rotate(p.tenant)
	}
}

// rotate may fail at any point, and must then have cost no secret.
func (c client) rotate(tenant string) {
	err := c.anyMember(c.routes).call(func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := lacunav1.NewAdminServiceClient(conn).RotateKeys(ctx, &lacunav1.RotateKeysRequest{Tenant: tenant})
		return err
	})
	c.counts.add("rotations asked for")
	if err == nil {
		c.counts.add("rotations recorded")
	}
}
