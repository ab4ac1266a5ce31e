package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// importFile times the whole of `lacuna import`, with its checking pass and its default ids.
func importFile(ctx context.Context, b *bench, l *ledger) (sample, error) {
	if b.workload.Incompressible {
		return sample{}, inapplicable("random bytes are not JSON Lines")
	}
	path := b.newPath("events") + ".jsonl"
	facts := b.sized(200_000, b.facts)
	defer os.Remove(path)
	if err := b.writeLines(path, l.feed, facts); err != nil {
		return sample{}, err
	}
	return b.rate(func() (int, error) {
		output, err := l.Run(ctx, "import", path, "--stream-from", "stream", "--type-from", "type", "--subject-from", "subject")
		if err != nil {
			return 0, err
		}
		var done struct{ Imported int }
		if err := json.Unmarshal(output, &done); err != nil || done.Imported != facts {
			return 0, fmt.Errorf("the import of %d lines printed %s", facts, output)
		}
		l.acknowledged.Add(uint64(facts))
		return facts, nil
	})
}

// writeLines wraps the lines of a corpus, which name no stream or subject of their own.
func (b *bench) writeLines(path string, feed *workload.Feed, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	lines := bufio.NewWriterSize(file, mib)
	batch := new(workload.Batch)
	for range count {
		if e := feed.Next(batch, 1)[0]; b.workload.Corpus == "" {
			fmt.Fprintf(lines, "%s\n", e.Payload)
		} else {
			fmt.Fprintf(lines, `{"stream":%q,"subject":%q,"type":%q,"data":%s}`+"\n", e.Stream, e.Subject, e.Type, e.Payload)
		}
	}
	return errors.Join(lines.Flush(), file.Sync(), file.Close())
}
