package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/client"
)

// A follower keeps the read model in a file. Each handler returns once its change is durable, since it is then acknowledged.
type follower struct {
	ledger *client.Client
	path   string
}

func (f follower) follow(ctx context.Context) error {
	m, err := load(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		// A consumer speaks for one copy of the data. So a new file gets a new one, which starts from the beginning.
		m = &model{Consumer: "loans-" + rand.Text(), Loans: map[uint64]loan{}}
		err = save(f.path, m)
	}
	if err != nil {
		return err
	}
	consumer := client.Consumer{
		Name: m.Consumer, Filter: &client.Filter{Type: granted}, Payloads: true, Position: f.position, OnRestore: f.onRestore,
	}
	return f.ledger.Consume(ctx, consumer, f.onFact, f.onErasure)
}

func (f follower) position(context.Context) (client.Position, error) {
	m, err := load(f.path)
	if err != nil {
		return client.Position{}, err
	}
	return client.Position{Next: m.Next, Origin: m.Origin}, nil
}

func (f follower) onFact(ctx context.Context, fact *client.Entry) error {
	return update(ctx, f.path, func(m *model) error { return f.take(ctx, m, fact) })
}

// take replaces all that came from a fact, so a fact that is delivered twice counts once.
func (f follower) take(ctx context.Context, m *model, fact *client.Entry) error {
	delete(m.Loans, fact.GetSeq())
	g, err := grantOf(ctx, f.ledger, fact)
	if g == nil || err != nil {
		return err
	}
	if fact.GetStreamName().GetDamaged() || fact.GetActor().GetDamaged() {
		return fmt.Errorf("a name in fact %d is damaged", fact.GetSeq())
	}
	m.Loans[fact.GetSeq()] = loan{grant: *g, Account: fact.GetStream(), Officer: fact.GetActor().GetName(), Blobs: client.BlobsOf(fact)}
	return nil
}

// onErasure drops each loan that the erasure touches, and takes again what is left of it.
func (f follower) onErasure(ctx context.Context, erasure client.Erasure) error {
	return update(ctx, f.path, func(m *model) error {
		for _, seq := range erasure.Facts {
			if !slices.Contains(erasure.Partly, seq) {
				delete(m.Loans, seq)
			}
		}
		erased := func(blob uint64) bool { return slices.Contains(erasure.Blobs, blob) }
		for seq, l := range maps.Clone(m.Loans) {
			if !slices.Contains(erasure.Partly, seq) && !slices.ContainsFunc(l.Blobs, erased) {
				continue
			}
			fact, err := f.ledger.Get(ctx, seq, client.WithPayload)
			if err != nil {
				return err
			}
			if err := f.take(ctx, m, fact); err != nil {
				return err
			}
		}
		return nil
	})
}

// onRestore drops what a restore has lost. Those seqs will come again, for other facts.
func (f follower) onRestore(ctx context.Context, from uint64) error {
	return update(ctx, f.path, func(m *model) error {
		maps.DeleteFunc(m.Loans, func(seq uint64, _ loan) bool { return seq >= from })
		return nil
	})
}
