package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// maxRunSpan bounds the memory and time of one merge.
const maxRunSpan = 1 << 24

// Open loads the sound runs in dir that cover the start of a chain of size
// entries. It writes nothing. The caller adds the entries from Next on.
func Open(disk durable.Disk, dir string, ledger chain.LedgerID, size chain.Seq) (*Index, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var spans []Span
	for _, file := range files {
		var s Span
		if _, err := fmt.Sscanf(file.Name(), runName, &s.From, &s.To); err == nil && filepath.Ext(file.Name()) == ".run" {
			spans = append(spans, s)
		}
	}
	// A crash in a merge leaves its inputs beside its result, which is the longer.
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To)) })

	x := &Index{disk: disk, dir: dir, ledger: ledger}
	var next chain.Seq
	for _, span := range spans {
		if span.From != next || span.To <= next || span.To > size {
			continue
		}
		r, err := x.openRun(span)
		if err == nil && !r.intact() {
			err = errors.Join(errBadRun, r.file.Close())
		}
		if err != nil {
			x.Damaged = append(x.Damaged, span)
			continue
		}
		x.runs = append(x.runs, r)
		next = span.To
	}
	x.tables = []*table{newTable(next, false)}
	return x, nil
}

// Tidy removes the files that Open did not load. Call it before Persist.
func (x *Index) Tidy() error {
	files, err := os.ReadDir(x.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return x.disk.MkdirAll(x.dir)
	}
	for _, file := range files {
		path := filepath.Join(x.dir, file.Name())
		if !slices.ContainsFunc(x.runs, func(r *run) bool { return x.path(r.Span) == path }) {
			err = errors.Join(err, x.disk.Remove(path))
		}
	}
	return err
}

// Persist turns the frozen tables into runs, and reports whether there were any.
func (x *Index) Persist() (wrote bool, _ error) {
	for {
		x.mu.RLock()
		t := x.tables[0]
		frozen := len(x.tables) > 1
		x.mu.RUnlock()
		if !frozen {
			return wrote, nil
		}
		r, err := x.writeRun(t.Span, uint64(len(t.postings)), t.writeTo)
		if err != nil {
			return wrote, err
		}
		x.mu.Lock()
		x.runs = append(x.runs, r)
		x.tables = slices.Delete(x.tables, 0, 1)
		wrote = true
		x.mu.Unlock()
	}
}

// Merge joins runs until few are left, so that lookups stay cheap.
func (x *Index) Merge(ctx context.Context) error {
	for {
		first, inputs := x.mergeable()
		if inputs == nil {
			return nil
		}
		span := Span{inputs[0].From, inputs[len(inputs)-1].To}
		var terms uint64
		for _, r := range inputs {
			// The result gets a new checksum, which must not vouch for old damage.
			if !r.intact() {
				return fmt.Errorf("%s is damaged, and the next start rebuilds it", x.path(r.Span))
			}
			terms += r.terms
		}
		merged, err := x.writeRun(span, terms, func(w *runWriter) error { return merge(ctx, w, inputs) })
		if err != nil {
			return err
		}
		x.mu.Lock()
		x.runs = slices.Replace(x.runs, first, first+len(inputs), merged)
		x.mu.Unlock()

		x.retire.Lock()
		for _, r := range inputs {
			err = errors.Join(err, r.file.Close(), x.disk.Remove(x.path(r.Span)))
		}
		x.retire.Unlock()
		if err != nil {
			return err
		}
	}
}

// mergeable returns the newest runs from the oldest one that they outweigh
// three to one. A posting is then rewritten only as its run grows fourfold.
func (x *Index) mergeable() (first int, inputs []*run) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for i, r := range x.runs {
		if total := x.runs[len(x.runs)-1].To - r.From; total >= 4*(r.To-r.From) && total <= maxRunSpan {
			return i, slices.Clone(x.runs[i:])
		}
	}
	return 0, nil
}

func merge(ctx context.Context, w *runWriter, inputs []*run) error {
	type cursor struct {
		run  *run
		at   int
		term Term
	}
	var cursors []cursor
	for _, r := range inputs {
		if r.len() > 0 {
			cursors = append(cursors, cursor{r, 0, r.at(0).Term})
		}
	}
	for step := 0; len(cursors) > 0; step++ {
		if step%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		least := 0 // the oldest run wins a tie, which keeps seqs in order
		for i := 1; i < len(cursors); i++ {
			if cursors[i].term < cursors[least].term {
				least = i
			}
		}
		c := &cursors[least]
		term := c.term
		for ; c.at < c.run.len(); c.at++ {
			p := c.run.at(c.at)
			c.term = p.Term
			if p.Term != term {
				break
			}
			w.add(term, uint32(p.Seq-inputs[0].From))
		}
		if c.at == c.run.len() {
			cursors = slices.Delete(cursors, least, least+1)
		}
	}
	return nil
}
