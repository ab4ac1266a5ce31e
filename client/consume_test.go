package client_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	errKilled = errors.New("killed")
	errFenced = errors.New("a later reader has written")
)

// A readModel has what is left of each fact's payload. It outlives the processes that work on it.
type readModel struct {
	consumer client.Consumer
	client   *client.Client
	// fenced refuses the writes of an earlier reader. dies says whether the process is killed at this point.
	fenced bool
	dies   func() bool

	mu       sync.Mutex
	payloads map[uint64]string
	reader   uint64
	position client.Position
}

// keepPosition ties the consumer to the model.
func (m *readModel) keepPosition() {
	m.consumer.Position = func(context.Context) (client.Position, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.position, nil
	}
}

// backUp returns what puts the model back as it is now. No process may be running then.
func (m *readModel) backUp() (putBack func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	payloads, position := maps.Clone(m.payloads), m.position
	return func() { m.payloads, m.position = maps.Clone(payloads), position }
}

func newReadModel(c *client.Client, name string, filter *client.Filter) *readModel {
	m := &readModel{client: c, payloads: map[uint64]string{}, dies: func() bool { return false }}
	m.consumer = client.Consumer{Name: name, Filter: filter, Payloads: true, OnRestore: m.dropFrom}
	return m
}

func (m *readModel) change(ctx context.Context, do func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fenced && client.ReaderOf(ctx) < m.reader {
		return errFenced
	}
	m.reader = client.ReaderOf(ctx)
	if m.dies() {
		return errKilled
	}
	do()
	m.position = client.PositionOf(ctx)
	if m.dies() {
		return errKilled
	}
	return nil
}

func leftOf(e *client.Entry) string {
	return string(e.GetPayload().GetData()) + string(e.GetRemainder().GetData())
}

// put keeps the first that it gets of a fact, as an insert would, so only an erasure takes anything away.
func (m *readModel) put(ctx context.Context, e *client.Entry) error {
	return m.change(ctx, func() {
		if m.payloads[e.GetSeq()] == "" && leftOf(e) != "" {
			m.payloads[e.GetSeq()] = leftOf(e)
		}
	})
}

func (m *readModel) forget(ctx context.Context, erasure client.Erasure) error {
	left := map[uint64]string{}
	for _, seq := range erasure.Partly {
		e, err := m.client.Get(ctx, seq, client.WithPayload)
		if err != nil {
			return errKilled
		}
		left[seq] = leftOf(e)
	}
	return m.change(ctx, func() {
		for _, seq := range erasure.Facts {
			delete(m.payloads, seq)
			if left[seq] != "" {
				m.payloads[seq] = left[seq]
			}
		}
	})
}

func (m *readModel) dropFrom(ctx context.Context, from uint64) error {
	return m.change(ctx, func() { maps.DeleteFunc(m.payloads, func(seq uint64, _ string) bool { return seq >= from }) })
}

func (m *readModel) holds(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(m.payloads)), func(payload string) bool { return strings.Contains(payload, text) })
}

func (m *readModel) catchUp(t *testing.T) {
	t.Helper()
	consumer := m.consumer
	consumer.UntilCaughtUp = true
	if err := m.client.Consume(t.Context(), consumer, m.put, m.forget); err != nil {
		t.Fatal(err)
	}
}

func (m *readModel) wantEqualToLedger(t *testing.T) {
	t.Helper()
	want := map[uint64]string{}
	for e, err := range m.client.Read(t.Context(), &client.Query{Filter: m.consumer.Filter, Payloads: true}) {
		if err != nil {
			t.Fatal(err)
		}
		if leftOf(e) != "" {
			want[e.GetSeq()] = leftOf(e)
		}
	}
	if !maps.Equal(m.payloads, want) {
		t.Errorf("%s has\n%v\nand the ledger\n%v", m.consumer.Name, m.payloads, want)
	}
}

func dialAs(t *testing.T, d *servertest.Daemon, token string) *client.Client {
	c, err := client.Dial(d.Addr, client.Options{Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func appendNote(t *testing.T, c *client.Client, payload string) uint64 {
	t.Helper()
	receipt, err := c.Append(t.Context(), &client.Fact{Stream: "notes", Type: "noted", Payload: []byte(payload)})
	if err != nil {
		t.Fatal(err)
	}
	return receipt.GetSeq()
}

func eraseFor(t *testing.T, d *servertest.Daemon, target *lacunav1.ErasureRequest) *lacunav1.Erasure {
	t.Helper()
	target.Reason = "case 1"
	erased, err := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: target})
	if err != nil {
		t.Fatal(err)
	}
	return erased.GetErasure()
}

func erasuresOf(t *testing.T, d *servertest.Daemon) []*lacunav1.Erasure {
	t.Helper()
	listed, err := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ListErasures(t.Context(), new(lacunav1.ListErasuresRequest))
	if err != nil {
		t.Fatal(err)
	}
	return listed.GetErasures()
}

func TestConsumersThatAreKilledAtRandom(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { killAtRandom(t, seed) })
	}
}

// killAtRandom has two processes compete for each consumer. A person's values show who she is, and her erasure's policy does too.
func killAtRandom(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	d := servertest.StartBackedUp(t)
	c := dialAs(t, d.Daemon, d.AdminToken)
	models := map[string]*readModel{}
	running, stop := context.WithCancel(t.Context())
	var processes sync.WaitGroup
	defer processes.Wait()
	defer stop()
	for i, filter := range []*client.Filter{nil, {Stream: "s1"}, {Types: []string{"t0", "t2"}}, {Subject: "Bob Ross"}} {
		m := newReadModel(c, fmt.Sprint("c", i), filter)
		if (uint64(i)+seed)%2 == 0 {
			m.keepPosition()
		}
		m.catchUp(t)
		deaths := rand.New(rand.NewPCG(seed, uint64(i+1)))
		m.fenced = true
		m.dies = func() bool { return deaths.IntN(12) == 0 }
		models[m.consumer.Name] = m
		for range 2 {
			processes.Go(func() {
				for running.Err() == nil {
					err := c.Consume(running, m.consumer, m.put, m.forget)
					if running.Err() == nil && !errors.Is(err, errKilled) && !errors.Is(err, errFenced) {
						t.Errorf("%s ended with %v", m.consumer.Name, err)
						return
					}
				}
			})
		}
	}
	checkConfirmed := func() (confirmations int) {
		for _, e := range erasuresOf(t, d.Daemon) {
			for _, name := range e.GetConfirmed() {
				confirmations++
				if models[name].holds("<" + e.GetPolicy() + ">") {
					t.Fatalf("%s has confirmed erasure %d, and holds what it took", name, e.GetSeq())
				}
			}
		}
		return confirmations
	}

	d.TakeSnapshot()
	people := []int{0, 1, 2, 3}
	backups := map[*readModel][]func(){}
	for step := range 150 {
		for _, m := range models {
			if step%30 == 0 && m.consumer.Position != nil {
				backups[m] = append(backups[m], m.backUp())
			}
		}
		switch roll := random.IntN(100); {
		case step == 70:
			d.TakeSnapshot()
		case step == 100:
			d.LoseAndRestore()
		case roll < 78:
			appendAbout(t, c, random, step, people)
		case roll < 96:
			i := random.IntN(len(people))
			eraseFor(t, d.Daemon, &lacunav1.ErasureRequest{
				Subject: fmt.Sprint("person ", people[i]), Policy: fmt.Sprint("v", people[i]), Whole: roll%3 == 0, Others: lacunav1.Answer_ANSWER_TAKE,
			})
			people[i] = slices.Max(people) + 1
		default:
			d.Stop()
			// As after a crash, positions fall back.
			if err := os.RemoveAll(filepath.Join(d.Dir.TenantDir(datadir.DefaultTenant), consumers.FileName)); err != nil {
				t.Fatal(err)
			}
			d.Restart()
		}
		checkConfirmed()
	}
	stop()
	processes.Wait()
	for _, m := range models {
		m.dies = func() bool { return false }
		m.catchUp(t)
		m.wantEqualToLedger(t)
		// The first is empty, some hold what is erased since, and one has what the restore lost.
		for _, putBack := range backups[m] {
			putBack()
			m.catchUp(t)
			m.wantEqualToLedger(t)
		}
	}
	partly := uint64(0)
	for _, e := range erasuresOf(t, d.Daemon) {
		partly += e.GetPartly()
		if len(e.GetUnconfirmed()) > 0 {
			t.Errorf("erasure %d is unconfirmed by %v", e.GetSeq(), e.GetUnconfirmed())
		}
	}
	if checkConfirmed() < 10 || partly == 0 {
		t.Error("the run has shown too little")
	}
}

func appendAbout(t *testing.T, c *client.Client, random *rand.Rand, step int, people []int) {
	pair := random.Perm(len(people))
	a, b := people[pair[0]], people[pair[1]]
	fact := &client.Fact{
		Stream: fmt.Sprint("s", random.IntN(3)), Type: fmt.Sprint("t", random.IntN(3)),
		Payload:  fmt.Appendf(nil, `{"step":%d,"a":"<v%d>","b":"<v%d>"}`, step, a, b),
		Personal: []*client.PersonalField{{Subject: fmt.Sprint("person ", a), Pointer: "/a"}, {Subject: fmt.Sprint("person ", b), Pointer: "/b"}},
	}
	if random.IntN(3) == 0 {
		fact.Subjects = []string{"Bob" + strings.Repeat(" ", 1+random.IntN(3)) + "Ross"}
	}
	if _, err := c.Append(t.Context(), fact); err != nil {
		t.Fatal(err)
	}
}

func TestAConsumerNeedsBothHandlersAndKeepsWhatOneRefused(t *testing.T) {
	d := servertest.Start(t)
	c := dialAs(t, d, d.AdminToken)
	m := newReadModel(c, "c", nil)
	if err := c.Consume(t.Context(), m.consumer, m.put, nil); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("with no handler for erasures: %v", err)
	}
	fact := appendNote(t, c, "secret")
	m.catchUp(t)
	eraseFor(t, d, &lacunav1.ErasureRequest{Facts: []uint64{fact}})
	refuse := func(context.Context, client.Erasure) error { return errKilled }
	if err := c.Consume(t.Context(), m.consumer, m.put, refuse); !errors.Is(err, errKilled) || len(erasuresOf(t, d)[0].GetUnconfirmed()) != 1 {
		t.Errorf("ended with %v, and the erasure is %v", err, erasuresOf(t, d)[0])
	}
}

func TestAReaderAcknowledgesTheEndOfABacklogAndEachLaterFact(t *testing.T) {
	d := servertest.Start(t)
	c := dialAs(t, d, d.AdminToken)
	backlog := make([]*lacunav1.NewFact, 1000)
	for i := range backlog {
		backlog[i] = &lacunav1.NewFact{Stream: "notes", Type: "noted", Payload: []byte("old")}
	}
	if _, err := d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: backlog}); err != nil {
		t.Fatal(err)
	}
	m := newReadModel(c, "notes", nil)
	ctx, stop := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop()
	reading.Go(func() { _ = c.Consume(ctx, m.consumer, m.put, m.forget) })

	service := lacunav1.NewConsumerServiceClient(d.Conn(d.AdminToken))
	for range 3 {
		servertest.Await(t, func() error {
			listed, err := service.ListConsumers(ctx, new(lacunav1.ListConsumersRequest))
			if err != nil || len(listed.GetConsumers()) != 1 || listed.GetConsumers()[0].GetLag() > 0 {
				return errors.Join(err, fmt.Errorf("the consumers are %v", listed))
			}
			return nil
		})
		appendNote(t, c, "new")
	}
}

func TestAHandlerThatWakesAfterTheErasureIsUndone(t *testing.T) {
	d := servertest.Start(t)
	c := dialAs(t, d, d.AdminToken)
	m := newReadModel(c, "c", nil)
	first, second := appendNote(t, c, "secret 1"), appendNote(t, c, "secret 2")
	hung, wake, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		consumer := m.consumer
		consumer.UntilCaughtUp = true
		ended <- c.Consume(t.Context(), consumer, func(ctx context.Context, e *client.Entry) error {
			close(hung) // a second fact must never get here
			<-wake
			return m.put(ctx, e)
		}, m.forget)
	}()
	<-hung
	d.Restart()
	eraseFor(t, d, &lacunav1.ErasureRequest{Facts: []uint64{first, second}})
	m.catchUp(t)
	time.Sleep(time.Second) // the pause after which a reader asks before it goes on
	close(wake)
	if err := <-ended; err != nil || m.holds("secret") {
		t.Errorf("ended with %v, and holds %v", err, m.payloads)
	}
}

func TestAReaderWhoseCredentialEndsGivesWay(t *testing.T) {
	d := servertest.Start(t)
	token := func() string {
		made, err := d.Admin().CreateToken(t.Context(), &lacunav1.CreateTokenRequest{Name: "billing", Roles: []lacunav1.Role{lacunav1.Role_ROLE_READER}})
		if err != nil {
			t.Fatal(err)
		}
		return made.GetSecret()
	}
	appendNote(t, dialAs(t, d, d.AdminToken), "one")
	old := newReadModel(dialAs(t, d, token()), "c", nil)
	ended := make(chan error)
	go func() { ended <- old.client.Consume(t.Context(), old.consumer, old.put, old.forget) }()
	for !old.holds("one") {
		time.Sleep(time.Millisecond)
	}
	if _, err := d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "billing"}); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !errors.Is(err, client.ErrDenied) {
		t.Errorf("ended with %v", err)
	}
	appendNote(t, dialAs(t, d, d.AdminToken), "two")
	renewed := newReadModel(dialAs(t, d, token()), "c", nil)
	renewed.catchUp(t)
	if !renewed.holds("two") {
		t.Error("the new token's reader got nothing")
	}
}

func TestAConsumerIsToldOfEachRestoreOnce(t *testing.T) {
	d := servertest.StartBackedUp(t)
	c := dialAs(t, d.Daemon, d.AdminToken)
	m := newReadModel(c, "c", nil)
	var told []uint64
	m.consumer.OnRestore = func(ctx context.Context, from uint64) error {
		told = append(told, from)
		return m.dropFrom(ctx, from)
	}
	for round := range 2 {
		kept := appendNote(t, dialAs(t, d.Daemon, d.AdminToken), "kept")
		d.TakeSnapshot()
		lost := appendNote(t, c, "lost")
		m.catchUp(t)
		d.LoseAndRestore()

		err := c.Consume(t.Context(), client.Consumer{Name: "c"}, m.put, m.forget)
		restored, ok := errors.AsType[*client.RestoredError](err)
		if !ok || restored.Resume <= kept || restored.Resume > lost {
			t.Fatalf("with no handler for a restore, between %d and %d: %v", kept, lost, err)
		}
		m.catchUp(t)
		d.Restart()
		m.catchUp(t)
		m.wantEqualToLedger(t)
		if len(told) != round+1 || told[round] != restored.Resume {
			t.Fatalf("told %v, want %d last", told, restored.Resume)
		}
	}
}

func TestAHandlersOwnCallsGoOnThroughARestore(t *testing.T) {
	for name, call := range map[string]func(context.Context, *client.Client, uint64) error{
		"get": func(ctx context.Context, c *client.Client, seq uint64) error {
			_, err := c.Get(ctx, seq)
			return err
		},
		"read": func(ctx context.Context, c *client.Client, seq uint64) (err error) {
			for _, err = range c.Read(ctx, &client.Query{Filter: &client.Filter{DerivedFrom: seq}}) {
			}
			return err
		},
		"append": func(ctx context.Context, c *client.Client, seq uint64) error {
			_, err := c.Append(ctx, &client.Fact{Stream: "echoes", Type: "echoed", DerivedFrom: []uint64{seq}})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := servertest.StartBackedUp(t)
			m := newReadModel(dialAs(t, d.Daemon, d.AdminToken), "c", &client.Filter{Type: "noted"})
			d.TakeSnapshot()
			m.catchUp(t)
			appendNote(t, m.client, "lost")
			consumer := m.consumer
			consumer.UntilCaughtUp = true
			err := m.client.Consume(t.Context(), consumer, func(ctx context.Context, e *client.Entry) error {
				if leftOf(e) == "lost" {
					d.LoseAndRestore()
					appendNote(t, m.client, "new")
				}
				if err := call(ctx, m.client, e.GetSeq()); err != nil {
					return err
				}
				return m.put(ctx, e)
			}, m.forget)
			if err != nil || m.holds("lost") || !m.holds("new") {
				t.Errorf("ended with %v, and holds %v", err, m.payloads)
			}
		})
	}
}

func TestAReaderThatWaitedRepeatsNothingThatWasDoneMeanwhile(t *testing.T) {
	d := servertest.Start(t)
	c := dialAs(t, d, d.AdminToken)
	m := newReadModel(c, "c", nil)
	m.keepPosition()
	appendNote(t, c, "done")
	standby := m.consumer
	standby.UntilCaughtUp = true
	var overtake sync.Once
	standby.Position = func(ctx context.Context) (client.Position, error) {
		defer overtake.Do(func() { m.catchUp(t) })
		return m.consumer.Position(ctx)
	}
	repeated := func(context.Context, *client.Entry) error { return errors.New("a fact came again") }
	if err := c.Consume(t.Context(), standby, repeated, m.forget); err != nil || !m.holds("done") {
		t.Errorf("ended with %v, and holds %v", err, m.payloads)
	}
}

func TestEveryNameOrContentThatGoesByItselfIsAmongTheBlobsOfItsFact(t *testing.T) {
	d := servertest.Start(t)
	c := dialAs(t, d, d.AdminToken)
	for _, fact := range []*client.Fact{
		{Stream: "loans-of-eve-marsh", Type: "opened", Subjects: []string{"Eve Marsh"}},
		{Stream: "loans-of-eve-marsh", Type: "paid", Actor: "Max Roe", Payload: []byte("terms"), View: []byte("shown")},
	} {
		if _, err := c.Append(t.Context(), fact); err != nil {
			t.Fatal(err)
		}
	}
	var kept *client.Entry
	touched := 0
	consume := func() {
		err := c.Consume(t.Context(), client.Consumer{Name: "c", Filter: &client.Filter{Type: "paid"}, UntilCaughtUp: true},
			func(_ context.Context, e *client.Entry) error {
				kept = e
				return nil
			},
			func(_ context.Context, erasure client.Erasure) error {
				if len(erasure.Facts) == 0 && len(erasure.Blobs) == 1 && slices.Contains(client.BlobsOf(kept), erasure.Blobs[0]) {
					touched++
				}
				return nil
			})
		if err != nil {
			t.Fatal(err)
		}
	}
	consume()
	for i, target := range []*lacunav1.ErasureRequest{
		{Subject: "Eve Marsh", StreamNames: true}, {Subject: "Max Roe"}, {Blob: kept.GetView().GetClaim()},
	} {
		eraseFor(t, d, target)
		consume()
		if touched != i+1 {
			t.Fatalf("after the erasure of %v the fact was touched %d times", target, touched)
		}
	}
}
