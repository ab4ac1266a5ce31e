package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A cabledCluster has a cable to each member, and a token that all of them take.
type cabledCluster struct {
	*servertest.Cluster
	cables       map[*servertest.Daemon]*cable
	addrs, token string
}

func startCabledCluster(t *testing.T) *cabledCluster {
	t.Helper()
	c := &cabledCluster{Cluster: servertest.StartCluster(t), cables: map[*servertest.Daemon]*cable{}}
	var addrs []string
	for _, name := range []string{"a", "b", "c"} {
		link := layCable(t, c.Members[name].Addr)
		c.cables[c.Members[name]] = link
		addrs = append(addrs, link.addr)
	}
	c.addrs = strings.Join(addrs, ",")
	c.token = c.Leader().Token(lacunav1.Role_ROLE_WRITER, lacunav1.Role_ROLE_READER, lacunav1.Role_ROLE_ADMIN)
	return c
}

// awaitCalling returns once a client's calls go to a member.
func awaitCalling(t *testing.T, c *client.Client, name string) {
	t.Helper()
	servertest.Await(t, func() error {
		status, err := lacunav1.NewAdminServiceClient(c.Conn()).GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
		if status.GetMember() != name {
			return fmt.Errorf("the call went to %q, want %s: %w", status.GetMember(), name, err)
		}
		return nil
	})
}

// A trippingReader calls trip when it is first read beyond its middle.
type trippingReader struct {
	*bytes.Reader
	trip func()
}

func (r trippingReader) Read(p []byte) (int, error) {
	if int64(r.Len()) < r.Size()/2 {
		r.trip()
	}
	return r.Reader.Read(p)
}

func TestEveryKindOfCallGoesOnWithoutTheLeader(t *testing.T) {
	for name, lose := range map[string]func(*cabledCluster, *servertest.Daemon){
		"it stops":      func(_ *cabledCluster, leader *servertest.Daemon) { leader.Stop() },
		"it is cut off": func(c *cabledCluster, leader *servertest.Daemon) { c.CutOff(leader.Name()) },
		"it falls silent": func(c *cabledCluster, leader *servertest.Daemon) {
			c.cables[leader].silent.Store(true)
			c.CutOff(leader.Name())
		},
		"it leads on, out of reach": func(c *cabledCluster, leader *servertest.Daemon) { c.cables[leader].silent.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := startCabledCluster(t)
			c := dial(t, cluster.addrs, client.Options{Token: cluster.token})
			leader := cluster.Leader()
			awaitCalling(t, c, leader.Name())
			callThrough(t, c, sync.OnceFunc(func() { lose(cluster, leader) }))
		})
	}
}

// callThrough has appends, a subscription and a consumer under way when the fault comes, which is in the middle of an upload.
func callThrough(t *testing.T, c *client.Client, fault func()) {
	// gRPC's own keepalive would take longer than this to give a silent member up.
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	var readers, writers, begun sync.WaitGroup
	var subscribed, consumed []uint64
	begun.Add(2)
	readers.Go(func() { subscribed = subscribeUntilLast(ctx, t, c, sync.OnceFunc(begun.Done)) })
	readers.Go(func() { consumed = consumeUntilLast(ctx, t, c, sync.OnceFunc(begun.Done)) })
	writing, stopWriting := context.WithCancel(ctx)
	appended := make([][]uint64, 4)
	for i := range appended {
		writers.Go(func() { appended[i] = appendWhile(ctx, t, c, fmt.Sprint("s-", i), writing.Done()) })
	}
	begun.Wait()

	content := noise(3 << 20)
	source := trippingReader{bytes.NewReader(content), fault}
	large, err := c.AppendFrom(ctx, fact("large", ""), client.Sources{Payload: source})
	stopWriting()
	writers.Wait()
	last, lastErr := c.Append(ctx, fact("last", "x"))
	readers.Wait()
	if err := errors.Join(err, lastErr); err != nil {
		t.Fatal(err)
	}

	want := append(slices.Concat(appended...), large.GetSeq(), last.GetSeq())
	slices.Sort(want)
	for how, got := range map[string][]uint64{"read": seqsOf(readAll(t, c, nil)), "subscribed": subscribed, "consumed": consumed} {
		if !slices.Equal(got, want) {
			t.Errorf("%s %v, and the receipts have %v", how, got, want)
		}
	}
	var downloaded bytes.Buffer
	if err := c.Download(ctx, large.GetClaim(), &downloaded); err != nil || !bytes.Equal(downloaded.Bytes(), content) {
		t.Errorf("the upload came back as %d other bytes: %v", downloaded.Len(), err)
	}
}

func appendWhile(ctx context.Context, t *testing.T, c *client.Client, stream string, stop <-chan struct{}) (seqs []uint64) {
	for {
		receipt, err := c.Append(ctx, fact(stream, "x"))
		if err != nil {
			t.Error(err)
			return seqs
		}
		seqs = append(seqs, receipt.GetSeq())
		select {
		case <-stop:
			return seqs
		case <-time.After(time.Millisecond):
		}
	}
}

func subscribeUntilLast(ctx context.Context, t *testing.T, c *client.Client, begun func()) (seqs []uint64) {
	for event, err := range c.Subscribe(ctx, nil) {
		begun()
		if err != nil {
			t.Error(err)
		}
		if event.Entry != nil {
			seqs = append(seqs, event.Entry.GetSeq())
		}
		if event.Entry.GetStream() == "last" {
			break
		}
	}
	return seqs
}

// consumeUntilLast leaves out repeats, since a consumer is given each fact at least once.
func consumeUntilLast(ctx context.Context, t *testing.T, c *client.Client, begun func()) (seqs []uint64) {
	defer begun()
	onFact := func(_ context.Context, e *client.Entry) error {
		begun()
		if !slices.Contains(seqs, e.GetSeq()) {
			seqs = append(seqs, e.GetSeq())
		}
		if e.GetStream() == "last" {
			return io.EOF
		}
		return nil
	}
	err := c.Consume(ctx, client.Consumer{Name: "copy"}, onFact, func(context.Context, client.Erasure) error { return nil })
	if !errors.Is(err, io.EOF) {
		t.Error(err)
	}
	return seqs
}

func TestAppendsThatShareAStreamMoveToTheLeader(t *testing.T) {
	t.Parallel()
	cluster := startCabledCluster(t)
	leader := cluster.Leader()
	toLeader := cluster.cables[leader]
	toLeader.down.Store(true)
	c := dial(t, cluster.addrs, client.Options{Token: cluster.token})
	add(t, c, fact("s", "through a follower"))
	toLeader.down.Store(false)
	awaitCalling(t, c, leader.Name())

	const plenty, size = 1 << 40, 100_000
	toLeader.toDaemon.Store(plenty)
	add(t, c, fact("s", string(noise(size))))
	// A busy machine may have caused an election.
	if sent := plenty - toLeader.toDaemon.Load(); sent < size && cluster.Leader() == leader {
		t.Errorf("the leader was sent %d bytes", sent)
	}
}

func TestCallsFollowTheLeadAndAFirstAdminTokenDoesNot(t *testing.T) {
	t.Parallel()
	cluster := startCabledCluster(t)
	c := dial(t, cluster.addrs, client.Options{Token: cluster.token})
	owner := cluster.Members["c"]
	admin := dial(t, cluster.addrs, client.Options{Token: owner.AdminToken, RetryFor: -1})
	for _, name := range []string{"b", "c", "a"} {
		servertest.Await(t, func() error {
			_, err := owner.Cluster().TransferLead(t.Context(), &lacunav1.TransferLeadRequest{Name: name})
			return err
		})
		awaitCalling(t, c, name)
		status, err := lacunav1.NewAdminServiceClient(admin.Conn()).GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
		if status.GetMember() != "c" {
			t.Fatalf("c's first admin called %q: %v", status.GetMember(), err)
		}
	}

	owner.Stop()
	servertest.Await(t, func() error {
		_, err := admin.Get(t.Context(), 0)
		if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "works through no other member") {
			return fmt.Errorf("a client that knew the token's member got: %w", err)
		}
		return nil
	})
	_, err := dial(t, cluster.addrs, client.Options{Token: owner.AdminToken}).Get(t.Context(), 0)
	if !errors.Is(err, client.ErrDenied) || !strings.Contains(err.Error(), "works only through its own member") {
		t.Errorf("a new client got: %v", err)
	}
}
