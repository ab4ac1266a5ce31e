package main

import (
	"context"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/tlog"
)

// A trial is one run of one contestant, on its store.
type trial[S any] func(context.Context, *bench, S) (sample, error)

// ground says what a row's stores hold when it begins.
type ground int

const (
	// scratch stores belong to the row. A ledger starts with a fact in each stream, a peer empty.
	scratch ground = iota
	// prepared stores hold -facts facts. Rows share them, and only read.
	prepared
	// copied is a copy of the prepared ledger, which the row may change.
	copied
)

type row struct {
	name, unit    string
	lowerIsBetter bool
	ground        ground
	// offline rows have the daemon stopped.
	offline    bool
	must, goal *report.Target

	lacuna   trial[*ledger]
	postgres trial[*table]
	tessera  trial[*tileLog]
	batching tlog.Batching
	// baseline is an append row, which this one is held against.
	baseline *row
	// plain does the row's job to the disk alone.
	plain     trial[*ledger]
	plainName string
	// meanwhile is the share of the baseline's rate that appends must keep during the row.
	meanwhile float64
	// composed takes the place of all the above in a row that is made of other measurements.
	composed func(*bench, context.Context) (report.Result, error)
}

const (
	pg      = report.PostgreSQL
	tessera = report.Tessera
)

func times(factor float64, of string) *report.Target { return &report.Target{Factor: factor, Of: of} }

func allRows() []*row {
	return slices.Concat(basicRows(), snapshotRows(), []*row{
		{name: "growth", composed: (*bench).growth},
		{name: "start", composed: (*bench).start},
		{name: "rotate", composed: (*bench).rotate},
		{name: "memory", composed: (*bench).memory},
		{name: "wide", composed: (*bench).wide},
	})
}

// basicRows can be run on a ledger of any size.
func basicRows() []*row {
	const ms = time.Millisecond
	append1 := appendRow("append-1", appends{1, 1, eitherWay}, tlog.Batching{Size: 1, Age: ms}, times(1, pg), times(1.3, pg))
	batch1000 := appendRow("batch-1000", largeBatches, tlog.Batching{Size: 4000, Age: 20 * ms}, times(1.4, pg), times(2.3, pg))
	return []*row{
		append1,
		appendRow("append-64", appends{64, 1, stockStub}, tlog.Batching{Size: 64, Age: 5 * ms}, times(2, tessera), times(2.5, tessera)),
		appendRow("append-64-client", appends{64, 1, goClient}, tlog.Batching{Size: 64, Age: 5 * ms}, times(3, tessera), times(5, tessera)),
		appendRow("batch-100", appends{8, 100, eitherWay}, tlog.Batching{Size: 800, Age: 10 * ms}, times(2.2, pg), times(4.2, pg)),
		batch1000,
		{
			name: "verify-chain", unit: "facts/s", ground: prepared, offline: true, must: times(1.5, tessera), goal: times(2.4, tessera),
			lacuna: verifyLedger(), postgres: verifyPeer[*table], tessera: verifyPeer[*tileLog],
		},
		{
			name: "verify-deep", unit: "facts/s", ground: prepared, offline: true, must: times(0.6, tessera), goal: times(1, tessera),
			lacuna: verifyLedger("--deep"), postgres: verifyPeer[*table], tessera: verifyPeer[*tileLog],
		},
		{
			name: "read-64", unit: "reads/s", ground: prepared, must: times(1, pg), goal: times(2, pg),
			lacuna: lookUp((*ledger).Read), postgres: lookUp((*table).Read), tessera: lookUp((*tileLog).Read),
		},
		{
			name: "prove-64", unit: "proofs/s", ground: prepared, must: times(2, tessera), goal: times(3, tessera),
			lacuna: lookUp((*ledger).Prove), tessera: lookUp((*tileLog).Prove),
		},
		{
			name: "blob-write", unit: "MiB/s", must: times(2.4, pg), goal: times(1, "disk"),
			lacuna: writeBlobs((*ledger).writeBlob), postgres: writeBlobs((*table).writeBlob),
			plain: writePlainBlobs, plainName: "disk",
		},
		{
			name: "blob-read", unit: "MiB/s", must: times(1, pg), goal: times(2, pg),
			lacuna: readLedgerBlobs, postgres: readTableBlobs,
		},
		{
			name: "disk", unit: "bytes/fact", lowerIsBetter: true, ground: prepared, offline: true, must: times(1.1, pg), goal: times(1, tessera),
			lacuna: bytesAFact[*ledger], postgres: bytesAFact[*table], tessera: bytesAFact[*tileLog],
		},

		{name: "batch-personal", unit: "facts/s", lacuna: personalBatches, baseline: batch1000, must: times(0.6, batch1000.name)},
		{name: "cycle", unit: "cycles/s", lacuna: cycle, baseline: append1, must: times(0.5, append1.name)},
		{name: "replay", unit: "facts/s", ground: prepared, lacuna: replay, baseline: batch1000, must: times(2, batch1000.name)},
		// A consumer that is slower than the fastest writers could never catch up.
		{name: "catch-up", unit: "facts/s", ground: copied, lacuna: catchUp, baseline: batch1000, must: times(1, batch1000.name)},
		// The tokens that these two make are entries, so they work on a copy.
		{name: "read-64-reader", unit: "reads/s", ground: copied, lacuna: asReader(lookUp((*ledger).Read))},
		{name: "replay-reader", unit: "facts/s", ground: copied, lacuna: asReader(replay), baseline: batch1000, must: times(2, batch1000.name)},
		{name: "import", unit: "facts/s", lacuna: importFile, baseline: batch1000, must: times(0.7, batch1000.name)},
		{name: "subscribe", unit: microseconds, lowerIsBetter: true, lacuna: subscribe, baseline: append1, must: times(3, append1.name)},
		{name: "erase-1", unit: microseconds, lowerIsBetter: true, ground: copied, lacuna: eraseOne, baseline: append1, must: times(30, append1.name)},
		{name: "erase-100k", unit: "facts/s", ground: copied, lacuna: eraseMany, baseline: batch1000, must: times(0.3, batch1000.name), meanwhile: 0.5},
	}
}

// microseconds is the unit of the rows whose baseline is the length of a call, and not its rate.
const microseconds = "µs"

func appendRow(name string, a appends, batching tlog.Batching, must, goal *report.Target) *row {
	return &row{
		name: name, unit: "facts/s", must: must, goal: goal, batching: batching,
		lacuna: a.toLedger, postgres: a.toTable, tessera: a.toLog,
	}
}

func snapshotRows() []*row {
	return []*row{
		{name: "snapshot", unit: "MiB/s", ground: prepared, offline: true, lacuna: snapshot, plain: copySnapshot, plainName: "copy"},
		{name: "restore", unit: "MiB/s", ground: prepared, offline: true, lacuna: restore, plain: copySnapshot, plainName: "copy"},
	}
}

// result is the row before it is measured.
func (r *row) result() report.Result {
	result := report.Result{
		Row: r.name, Unit: r.unit, LowerIsBetter: r.lowerIsBetter, Must: r.must, Goal: r.goal,
		Own: r.postgres == nil && r.tessera == nil, PeerName: r.plainName,
	}
	if r.must != nil {
		result.PeerName = r.must.Of
	}
	return result
}
