package erasure_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (b *bench) proved(erasure uint64) []*chain.Entry {
	proof := must(b.l.Prove(nil, must(b.Certify(ctx, chain.Seq(erasure)))...))
	return must(must(chain.ParseProof(proof.Marshal())).Check([]string{b.l.Key()})).Entries
}

func TestTheCertificateOfALargeErasure(t *testing.T) {
	const count = 2500
	b := newBench(t, erasure.Options{})
	facts := make([]*lacunav1.NewFact, count)
	for i := range facts {
		facts[i] = fact("s", "x", fmt.Sprint("person-", i))
	}
	seqs := b.add(facts...)
	hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: seqs[:2]})
	resp := b.erase(&request{Stream: "s", SkipHeld: true, Policy: "gdpr-17"})
	if e := resp.GetErasure(); e.GetFacts() != count-2 || len(e.GetWithheld()) != 1 || len(resp.GetPlan().GetEntries()) != lacunav1.MaxListed {
		t.Errorf("got %v, in %d bytes", e, proto.Size(resp))
	}

	entries := b.proved(resp.GetErasure().GetSeq())
	c := must(certificate.Read(entries))
	if len(entries) < 4 || len(c.Facts) != count-2 || len(c.Names) != count-2 || c.Policy != "gdpr-17" || c.DecidedBy != tester ||
		c.Withheld[0].GetBy() != hold || c.Withheld[0].GetFacts() != 2 || c.Recorded {
		t.Errorf("%d entries say %+v", len(entries), c)
	}

	b.release(hold)
	other := b.proved(b.erase(&request{Stream: "s"}).GetErasure().GetSeq())
	for i := range entries {
		forgeries := [][]*chain.Entry{slices.Delete(slices.Clone(entries), i, i+1), slices.Insert(slices.Clone(entries), i, entries[i])}
		for _, foreign := range append(other, entries[(i+1)%len(entries)], must(b.l.Entry(1))) {
			forgeries = append(forgeries, slices.Replace(slices.Clone(entries), i, i+1, foreign))
		}
		for n, forged := range forgeries {
			if _, err := certificate.Read(forged); err == nil {
				t.Errorf("forgery %d of entry %d passes", n, i)
			}
		}
	}
}
