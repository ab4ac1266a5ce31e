package ledger

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// Era is the stretch of a chain that one key signs.
type Era struct {
	Key string `json:"key"`
	// First is the seq of the opening or the restoration that names the key.
	First     chain.Seq        `json:"first"`
	FirstBlob chain.BlobNumber `json:"first_blob"`
}

// Origin returns the first line of the era's checkpoints.
func (e Era) Origin() string { return chain.OriginOf(e.Key) }

// Lineage is the eras of a chain, oldest first.
type Lineage []Era

// Current returns the last era.
func (l Lineage) Current() Era { return l[len(l)-1] }

// At returns the era of an entry.
func (l Lineage) At(seq chain.Seq) Era {
	for _, era := range slices.Backward(l[1:]) {
		if era.First <= seq {
			return era
		}
	}
	return l[0]
}

// Reach returns where a key's era ends in a chain of that size, or 0 if it has no such era.
func (l Lineage) Reach(key string, size chain.Seq) chain.Seq {
	for _, era := range slices.Backward(l) {
		if era.Key == key {
			return size
		}
		size = min(size, era.First)
	}
	return 0
}

// Common returns how many of the first size entries another chain shares, or will.
func (l Lineage) Common(other Lineage, size chain.Seq) (common chain.Seq) {
	for _, era := range l {
		common = max(common, min(l.Reach(era.Key, size), other.Reach(era.Key, size)))
	}
	return common
}

// Lineage returns the ledger's eras, which must not be changed.
func (l *Ledger) Lineage() Lineage { return l.lineage }

func (l *Ledger) loadLineage() error {
	opening, err := l.Entry(0)
	if err != nil {
		return err
	}
	l.lineage = Lineage{{Key: opening.Record.GetOpening().GetKey(), FirstBlob: 1}}
	for e, err := range l.Records(context.Background(), chain.KindRestoration, 0) {
		if err != nil {
			return err
		}
		r := e.Record.GetRestoration()
		l.lineage = append(l.lineage, Era{r.GetKey(), e.Seq, chain.BlobNumber(r.GetFirstBlob())})
	}
	return nil
}

// SignNote signs a text that cannot be taken for a checkpoint.
func (l *Ledger) SignNote(text string) ([]byte, error) {
	if strings.HasPrefix(text, l.Origin()) {
		return nil, errors.New("sign a note: only a checkpoint begins with the origin")
	}
	return note.Sign(&note.Note{Text: text}, l.signer)
}

// RecordsOf yields the records of several kinds between two seqs, in order, as EntriesAt does.
func (l *Ledger) RecordsOf(ctx context.Context, kinds []chain.Kind, from, to chain.Seq) iter.Seq2[*chain.Entry, error] {
	var terms []index.Term
	for _, kind := range kinds {
		terms = append(terms, l.terms.text(tagKind, string(kind)))
	}
	return l.EntriesAt(ctx, l.index.EachOf(terms, index.Span{From: from, To: to}, false))
}
