//go:build outside

package chain_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A gambler adds entries at random, of which many break a rule.
type gambler struct {
	*operator
	*rand.Rand
	loans []uint64
}

func (g *gambler) sometimes() bool { return g.IntN(3) == 0 }

// lastOf returns the seq of one of the last two entries of a kind, or 1.
func (g *gambler) lastOf(kind chain.Kind) uint64 {
	for _, e := range slices.Backward(g.entries) {
		if e.Kind() == kind && !g.sometimes() {
			return uint64(e.Seq)
		}
	}
	return 1
}

func (g *gambler) approval() *entryv1.Approval {
	if g.IntN(5) > 0 {
		return nil
	}
	return &entryv1.Approval{Request: g.lastOf(chain.KindRequest), By: approver.Proto()}
}

func (g *gambler) play() {
	seq := g.loans[g.IntN(len(g.loans))]
	f := &g.entries[seq].Fact
	name := []chain.BlobRef{f.Subjects[0], f.Subjects[1], f.Actor, f.StreamName}[g.IntN(4)]
	switch g.IntN(16) {
	case 0:
		g.hold([]*entryv1.Hold{{Facts: []uint64{seq}}, {Names: refs(name)}, {Streams: []string{"loan-0"}}}[g.IntN(3)])
	case 1:
		g.extend(g.lastOf(chain.KindHold), name)
	case 2, 3:
		g.release(g.lastOf(chain.KindHold))
		g.last().Record.GetRelease().Approval = g.approval()
	case 4:
		fromType := []string{"", "loan.closed"}[g.IntN(2)]
		g.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1 + g.Uint64N(8), FromValidFrom: g.sometimes(), FromType: fromType}))
	case 5:
		g.repeal(&entryv1.Repeal{Rule: g.lastOf(chain.KindRetention), Approval: g.approval()})
	case 6:
		g.sealedFact("loan-of-bob", "loan.closed").ValidFrom = new(epoch.Add(time.Duration(g.IntN(30)) * time.Second))
	case 7:
		release := &entryv1.Release{Hold: g.lastOf(chain.KindHold)}
		request := []*entryv1.Request{anErasure(), {Release: release}, {Repeal: &entryv1.Repeal{Rule: g.lastOf(chain.KindRetention)}}}[g.IntN(3)]
		request.ExpiresAt = timestamppb.New(g.last().Time().Add(4 * time.Second))
		g.ask(request)
	default:
		g.eraseSomething(seq, name)
	}
}

func (g *gambler) eraseSomething(seq uint64, name chain.BlobRef) {
	f := &g.entries[seq].Fact
	var listed []chain.BlobRef
	partly := !g.sometimes()
	if !partly {
		listed = append(listed, f.Payload)
	}
	if !g.sometimes() {
		listed = append(listed, f.View, f.Signature)
	}
	listed = append(listed, [][]chain.BlobRef{{f.Parts[0].Blob}, {f.Parts[1].Blob}, {f.Parts[0].Blob, f.Parts[1].Blob}}[g.IntN(3)]...)
	erasure := g.take(seq, partly, listed...)
	if g.sometimes() {
		erasure.Entries = nil
	}
	erasure.FromTypes = !g.sometimes()
	erasure.Approval = g.approval()
	for _, ref := range []chain.BlobRef{f.Projection, name} {
		switch g.IntN(5) {
		case 0:
			erasure.Uncited = append(erasure.Uncited, ref.Proto())
		case 1:
			erasure.Named = append(erasure.Named, ref.Proto())
		case 2, 3:
			erasure.Surviving = append(erasure.Surviving, uint64(ref.Number))
		}
	}
	if g.IntN(8) == 0 {
		erasure.Named = refs([]chain.BlobRef{f.View, f.Payload, f.Parts[0].Blob}[g.IntN(3)])
	}
}

func TestSecondVerifierAgreesOnRandomChains(t *testing.T) {
	v := vectors{Entries: []entryVector{}, Claims: []claimVector{}, Statements: []statementVector{}, Proofs: []proofCase{}}
	var trims uint64
	for seed := range uint64(40) {
		g := &gambler{operator: newOperator().facts(1).upgrade(), Rand: rand.New(rand.NewPCG(seed, 0))}
		first := g.loan()
		g.loan().Subjects[0] = first.Subjects[1]
		third := g.loan()
		third.Projection = first.Projection
		third.Actor = third.Subjects[0]
		g.loans = []uint64{3, 4, 5}
		for step := range 25 {
			g.play()
			p := g.publish()
			summary, findings := verify(chain.Verifier{}, p)
			vector := exportVector{Name: fmt.Sprintf("seed %d, step %d: %v", seed, step, findings), File: p.export()}
			if len(findings) > 0 {
				vector.Failure = findings[0].Damage
				vector.Seq = findings[0].Seq
				g.entries = g.entries[:len(g.entries)-1]
			} else {
				trims += summary.PartlyErased
			}
			v.Exports = append(v.Exports, vector)
		}
	}
	path := filepath.Join(t.TempDir(), "vectors.json")
	must(0, os.WriteFile(path, must(json.Marshal(v)), 0o600))
	output, err := exec.CommandContext(t.Context(), "node", "../verifier/vectors.mjs", path).CombinedOutput()
	if err != nil || trims == 0 {
		t.Fatalf("%v, with %d partly erased facts:\n%s", err, trims, output)
	}
}
