package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

type options struct {
	rows     []*row
	runs     int
	duration time.Duration
	// facts and bigFacts are the sizes of the prepared ledgers; 0 is chosen by the size of a payload.
	facts, bigFacts int
	workload        workload.Options

	fresh, cached, textBlobs, tls, follower, onlyLacuna, json bool
	binary, postgres, etcd, dir, profile, svg, from, tree     string
}

// parseOptions has printed any error that it returns.
func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	o.rows = allRows()
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(stderr)
	f.Func("rows", "measure only these `rows`, of "+strings.Join(namesOf(o.rows), ","), o.selectRows)
	f.IntVar(&o.runs, "runs", 3, "runs of each contestant in each row")
	f.DurationVar(&o.duration, "duration", 1200*time.Millisecond, "length of a run, after a warm-up of a third of that")
	f.Func("facts", "`count` of facts in the prepared stores (default 1M, or what fits 1 GiB)", count(&o.facts))
	f.Func("big-facts", "`count` of facts in the big stores (default ten times -facts)", count(&o.bigFacts))
	f.BoolVar(&o.onlyLacuna, "only-lacuna", false, "run no peer, and no baseline of Lacuna's own")

	w := &o.workload
	w.Size = 1024
	w.Streams = 100_000
	f.Func("size", "`bytes` in a payload (default 1024)", count(&w.Size))
	f.Func("streams", "`count` of streams, and of subjects (default 100k)", count(&w.Streams))
	f.Uint64Var(&w.Seed, "seed", 1, "seed of the generator")
	f.BoolVar(&w.Incompressible, "incompressible", false, "payloads are random bytes")
	f.BoolVar(&w.Hot, "hot", false, "all facts go to one stream")
	f.BoolVar(&w.RandomIDs, "random-ids", false, "ids are UUIDv4, not UUIDv7")
	f.StringVar(&w.Corpus, "corpus", "", "payloads are the lines of the .jsonl files in this `folder`, over and over")
	f.BoolVar(&o.textBlobs, "text-blobs", false, "blobs are JSON, not random bytes")
	f.BoolVar(&o.fresh, "fresh", false, "append to an empty ledger, not to one that knows the streams and subjects")
	f.BoolVar(&o.cached, "cached", false, "read Lacuna's files before each run, on a machine that empties its page cache unasked")
	f.BoolVar(&o.tls, "tls", false, "Lacuna and PostgreSQL use TLS")
	f.BoolVar(&o.follower, "follower", false, "wide makes each ledger a cluster of three, and calls a follower; that needs 45 GB")

	f.BoolVar(&o.json, "json", false, "print a JSON line for each row, and no table")
	f.StringVar(&o.svg, "svg", "", "draw the ratios to the peers in this `file`")
	f.StringVar(&o.from, "from", "", "measure nothing: take the results from this `file` of -json lines")
	f.StringVar(&o.profile, "profile", "", "write CPU profiles of extra, uncounted runs to this `folder`")
	f.StringVar(&o.binary, "lacuna", "lacuna", "the `binary` to measure")
	f.StringVar(&o.tree, "source", ".", "the `folder` of Lacuna's source, whose routes and pages wide must cover")
	f.StringVar(&o.postgres, "postgres", "", "`folder` of initdb and postgres (default Debian's)")
	f.StringVar(&o.etcd, "etcd", "etcd", "the `binary` of etcd")
	f.StringVar(&o.dir, "dir", "/var/tmp", "`folder` on the disk to measure; the big stores need 30 GB")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	switch {
	case f.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", f.Arg(0))
	case o.runs < 1 || o.duration <= 0:
		err = errors.New("-runs and -duration must be positive")
	case w.Corpus != "" && (w.Incompressible || w.Size != 1024):
		err = errors.New("-corpus decides the payloads, so it does not go with -size or -incompressible")
	default:
		return o, nil
	}
	fmt.Fprintln(stderr, err)
	return o, err
}

// selectRows keeps the table's order, in which rows that change a ledger come after those that read it.
func (o *options) selectRows(list string) error {
	all := allRows()
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(namesOf(all), name) {
			return fmt.Errorf("no row is named %q", name)
		}
	}
	o.rows = slices.DeleteFunc(all, func(r *row) bool { return !slices.Contains(names, r.name) })
	return nil
}

func namesOf(rows []*row) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func count(to *int) func(string) error {
	return func(text string) (err error) {
		*to, err = strconv.Atoi(strings.NewReplacer("k", "000", "M", "000000").Replace(text))
		if err != nil || *to < 1 {
			return errors.New("want a positive whole number, such as 500, 100k or 10M")
		}
		return nil
	}
}
