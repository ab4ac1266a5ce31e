// Bench measures the lacuna binary beside PostgreSQL, Tessera and etcd.
// `make bench` builds and runs it. It needs Linux.
//
// rows.go lists what is measured. In a row the contestants take turns, and each
// finishes its background work before the next begins (contest.go). A run is an
// untimed warm-up and then, with no pause, the timed load (load.go). Before a
// store is removed it must hold all that it acknowledged, and a ledger must
// pass deep verification (ledger.go).
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

func main() {
	// With this counted as live, the collector runs seldom, for Tessera as for the
	// clients. It is never touched, so it takes no memory.
	ballast := make([]byte, 128<<20)
	defer runtime.KeepAlive(ballast)

	// Stdout may close early, as under `head`, and the stores must still be removed.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	o, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	if err := run(ctx, o, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run reports the rows that it could measure, even if others fail. A missed target is no failure.
func run(ctx context.Context, o options, stdout, stderr io.Writer) (err error) {
	var results []report.Result
	if o.from != "" {
		results, err = readResults(o.from)
	} else {
		results, err = measure(ctx, o, log.New(stderr, "", log.Ltime), func(result report.Result) error {
			if !o.json {
				return nil
			}
			return json.NewEncoder(stdout).Encode(result)
		})
	}
	if len(results) > 0 && !o.json {
		err = errors.Join(err, report.WriteTables(stdout, results))
	}
	if err != nil || o.svg == "" {
		return err
	}
	var chart bytes.Buffer
	if err := report.WriteChart(&chart, results); err != nil {
		return err
	}
	return os.WriteFile(o.svg, chart.Bytes(), 0o644)
}

func readResults(path string) ([]report.Result, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	results, err := report.ReadLines(file)
	if err != nil {
		return nil, fmt.Errorf("%s is not the output of -json: %w", path, err)
	}
	return results, nil
}

func measure(ctx context.Context, o options, progress *log.Logger, measured func(report.Result) error) (_ []report.Result, err error) {
	b, err := newBench(o, progress)
	if err != nil {
		return nil, err
	}
	defer func() {
		err = errors.Join(err, b.close(ctx))
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		err = errors.Join(err, os.RemoveAll(b.root))
	}()
	for _, r := range o.rows {
		if ctx.Err() != nil {
			break
		}
		result, rowErr := b.measure(ctx, r)
		if rowErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, rowErr))
			progress.Printf("%s failed", r.name)
			continue
		}
		b.results = append(b.results, result)
		if writeErr := measured(result); writeErr != nil {
			return b.results, errors.Join(err, writeErr)
		}
	}
	return b.results, err
}
