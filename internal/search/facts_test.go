package search_test

import (
	"io"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func loan() *lacunav1.NewFact {
	f := ledgertest.Fact("user-bob-ross", `{"town":"Uppsala","his":"plumber","hers":"diver"}`)
	f.Personal = []*lacunav1.PersonalField{{Subject: "Bob Ross", Pointer: "/his"}, {Subject: "Ida Fenn", Pointer: "/hers"}}
	return f
}

// ask returns the facts and the streams that Find gives.
func ask(t testing.TB, l *ledger.Ledger, text string) (seqs []uint64, streams []string) {
	err := search.Find(t.Context(), l.State, &lacunav1.FindRequest{Text: text}, func(page *lacunav1.FindResponse) error {
		for _, e := range page.GetEntries() {
			seqs = append(seqs, e.GetSeq())
		}
		streams = append(streams, page.GetStreams()...)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return seqs, streams
}

func TestAStretchTellsWordsPiecesAndActorsApart(t *testing.T) {
	l := ledgertest.New(t)
	for _, f := range []struct{ payload, subject, actor string }{
		{"for Ann Lee", "x", "Ann Lee"}, {"Joann Leeds", "x", ""}, {"x", "Joann Leeds", ""},
		{"x", "x", "Ann Lee"}, {"Joann Leeds", "x", "Joann Leeds"}, {"x", "x", "Cy"},
	} {
		fact := ledgertest.Fact("s", f.payload, f.subject)
		fact.Actor = f.actor
		ledgertest.Append(t, l, fact)
	}
	got := find(t, l, "Ann Lee")
	actors := []search.ActorMatch{
		{Seq: 4, Name: must(l.Entry(4)).Fact.Actor, Match: search.WholeWords}, {Seq: 5, Name: must(l.Entry(5)).Fact.Actor, Match: search.InsideWord},
	}
	if !slices.Equal(got.Matches, []chain.Seq{1}) || !slices.Equal(got.InsideWords, []chain.Seq{2, 3, 5}) || !slices.Equal(got.Actors, actors) {
		t.Errorf("got %+v", got)
	}
	for least, want := range map[search.Match][]chain.Seq{search.WholeWords: {1, 4}, search.InsideWord: {1, 2, 3, 4, 5}} {
		mayMatch := search.MayMatch(t.Context(), l.State, search.Name("Ann Lee"), least)
		for seq := chain.Seq(1); seq < l.Size(); seq++ {
			if mayMatch(must(l.Entry(seq))) != slices.Contains(want, seq) {
				t.Errorf("MayMatch for %v is wrong about fact %d", least, seq)
			}
		}
	}
	if seqs, _ := ask(t, l, "Ann Lee"); !slices.Equal(seqs, []uint64{1, 2, 3, 4, 5}) {
		t.Errorf("Find gives %v", seqs)
	}
}

func TestAFactWithPartsIsSearchedAsItReadsNow(t *testing.T) {
	l := ledgertest.New(t)
	form := must(l.Upload(t.Context(), ledgertest.Tester, true, 0, func(w io.Writer) error {
		_, err := io.WriteString(w, "the form")
		return err
	}))
	// The first fact keeps her name and the shared view alive, and puts both in the worker's memory.
	keeper := ledgertest.Fact("s", "x", "Ida Fenn")
	keeper.ViewRef = lacunav1.ClaimPrefix + chain.Claim(form.GetClaim()).String()
	f := loan()
	f.ViewRef = keeper.GetViewRef()
	f.Projection = []byte("projected")
	seq := ledgertest.Append(t, l, keeper, f)[1]
	stays := []string{"Uppsala", `"his":"plumber"`, "Bob Ross"}
	goes := []string{`"hers":"diver"`, "diver", "Ida Fenn", "the form", "projected"}
	expect := func(found bool, texts []string) {
		for _, text := range texts {
			if seqs, _ := ask(t, l, text); slices.Contains(seqs, uint64(seq)) != found {
				t.Errorf("%s: got %v, though it should be found: %v", text, seqs, found)
			}
		}
	}
	expect(true, slices.Concat(stays, goes))
	ledgertest.ErasePart(t, l, seq, 1)
	expect(true, stays)
	expect(false, goes)
}

func TestADamagedPieceIsToldUnlessAnotherMatches(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	f := must(l.Entry(ledgertest.Append(t, l, loan())[0])).Fact
	ledgertest.Close(t, l)
	pieces := map[string]chain.BlobNumber{"Uppsala": f.Payload.Number, "plumber": f.Parts[0].Blob.Number, "diver": f.Parts[1].Blob.Number}
	for lost, blob := range pieces {
		ledgertest.WithDamagedSecret(t, o, blob, func(l *ledger.Ledger) {
			for text := range pieces {
				if got := find(t, l, text); (got.Damaged != nil) != (text == lost) || (got.Matches != nil) == (text == lost) {
					t.Errorf("%s, with %s damaged: got %+v", text, lost, got)
				}
			}
		})
	}
}

func TestFindNamesEachStreamThatHoldsTheTextOnce(t *testing.T) {
	l := ledgertest.New(t)
	for _, stream := range []string{"user-ida-fenn", "other", "userIdaFenn", "user-ida-fenn", "Frida Fennel"} {
		ledgertest.Append(t, l, ledgertest.Fact(stream, "x"))
	}
	if seqs, streams := ask(t, l, "Ida Fenn"); seqs != nil || !slices.Equal(streams, []string{"user-ida-fenn", "userIdaFenn", "Frida Fennel"}) {
		t.Errorf("got %v and %q", seqs, streams)
	}
}

func TestFindNamesAStreamOfFormat1(t *testing.T) {
	l := ledgertest.Open(t, must(ledgertest.UnpackKilled(durable.Disk{}, t.TempDir())))
	if _, streams := ask(t, l, "Loan 5"); !slices.Equal(streams, []string{"loan-5"}) {
		t.Errorf("the stream of an erased fact is given as %q", streams)
	}
}
