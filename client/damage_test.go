package client_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A playback sends the same entries to every call, and ends each read with the next of its endings.
type playback struct {
	lacunav1.UnimplementedLedgerServiceServer
	entries []*client.Entry
	endings chan error
}

func (p *playback) Read(_ *client.Query, stream lacunav1.LedgerService_ReadServer) error {
	if err := stream.Send(&lacunav1.ReadResponse{Entries: p.entries}); err != nil {
		return err
	}
	return <-p.endings
}

func (p *playback) Subscribe(_ *client.Subscription, stream lacunav1.LedgerService_SubscribeServer) error {
	return stream.Send(&lacunav1.SubscribeResponse{Entries: p.entries, CaughtUp: true})
}

func play(t *testing.T, entries []*client.Entry, endings ...error) *client.Client {
	p := &playback{entries: entries, endings: make(chan error, len(endings))}
	for _, err := range endings {
		p.endings <- err
	}
	close(p.endings)
	return serveLedger(t, p, client.Options{})
}

func describe(e *client.Entry, err error) string {
	if damage, ok := errors.AsType[*client.DamagedEntryError](err); ok && e == nil && errors.Is(err, client.ErrDamaged) {
		return fmt.Sprint("damaged ", damage.Entry.GetSeq())
	}
	if err != nil {
		return status.Code(err).String()
	}
	return fmt.Sprint(e.GetSeq())
}

func TestADamagedEntryIsAnErrorInItsPlace(t *testing.T) {
	entries := []*client.Entry{{Seq: 1, Kind: "fact"}, {Seq: 2, Damaged: true}, {Seq: 3, Kind: "fact"}}
	c := play(t, entries)
	var read, followed []string
	for e, err := range c.Read(t.Context(), nil) {
		read = append(read, describe(e, err))
	}
	for event, err := range c.Subscribe(t.Context(), nil) {
		if event.CaughtUp {
			break
		}
		followed = append(followed, describe(event.Entry, err))
	}
	if want := []string{"1", "damaged 2", "3"}; !slices.Equal(read, want) || !slices.Equal(followed, want) {
		t.Errorf("read %q, and followed %q", read, followed)
	}
	c = (&mock{answer: func(*lacunav1.Call) *lacunav1.Result { return found(entries[1]) }}).serve(t, client.Options{})
	if got := describe(c.Get(t.Context(), 2)); got != "damaged 2" {
		t.Errorf("got %s", got)
	}
}

func TestAFailureAfterTheLastPageIsReported(t *testing.T) {
	loss, broken := status.Error(codes.DataLoss, "a name cannot be read"), status.Error(codes.Unavailable, "broken")
	for _, limit := range []uint64{0, 1} {
		for _, test := range []struct {
			endings []error
			want    []string
		}{
			{[]error{loss}, []string{"1", "DataLoss"}},
			{[]error{broken, loss}, []string{"1", "DataLoss"}},
			{[]error{broken, nil}, []string{"1"}},
		} {
			var got []string
			for e, err := range play(t, []*client.Entry{{Seq: 1}}, test.endings...).Read(t.Context(), &client.Query{Limit: limit}) {
				got = append(got, describe(e, err))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("limit %d, endings %v: got %q", limit, test.endings, got)
			}
		}
	}
}
