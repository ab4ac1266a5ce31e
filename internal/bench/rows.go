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
	// big stores hold -big-facts facts. Rows share them, and may change the ledger.
	big
	// empty stores belong to the row, and hold nothing.
	empty
)

type row struct {
	name, unit    string
	lowerIsBetter bool
	ground        ground
	// offline rows have the daemon stopped.
	offline bool
	// once rows take so long that Lacuna's side has one run.
	once       bool
	must, goal *report.Target

	lacuna   trial[*ledger]
	postgres trial[*table]
	grouped  trial[*groupedTable]
	tessera  trial[*tileLog]
	batching tlog.Batching
	// baseline is the row that this one is held against. It has a ledger of its own if it appends.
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

// best is a multiple of the row's best peer.
func best(factor float64) *report.Target { return times(factor, report.BestPeer) }

// The loads of the append rows, and the batching in which Tessera does best under each.
var (
	loneCaller   = appends{1, 1, goClient, tlog.Batching{Size: 1, Age: time.Millisecond}}
	manyCallers  = appends{64, 1, goClient, tlog.Batching{Size: 64, Age: 5 * time.Millisecond}}
	smallBatches = appends{8, 100, goClient, tlog.Batching{Size: 800, Age: 10 * time.Millisecond}}
	largeBatches = appends{4, 1000, goClient, tlog.Batching{Size: 4000, Age: 20 * time.Millisecond}}
)

func append1() *row   { return appendRow("append-1", loneCaller, best(1), best(1.3)) }
func batch1000() *row { return appendRow("batch-1000", largeBatches, best(1.3), best(2.9)) }

func allRows() []*row {
	return slices.Concat(basicRows(), stubRows(), clusterRows(), snapshotRows(), []*row{
		against(batch1000(), 0.8, &row{name: "batch-wide", unit: "facts/s", ground: empty, once: true, lacuna: wideBatches}),
		{name: "read-cold", unit: "reads/s", ground: big, must: best(1), goal: best(2), lacuna: readCold[*ledger], postgres: readCold[*table]},
		{name: "growth", composed: (*bench).growth},
		eraseOneRow("erase-1-big", big),
		eraseManyRow("erase-100k-big", big),
		{name: "start", composed: (*bench).start},
		{name: "rotate", composed: (*bench).rotate},
		{name: "memory", composed: (*bench).memory},
		{name: "wide", composed: (*bench).wide},
	})
}

// basicRows can be run on a ledger of any size.
func basicRows() []*row {
	batch100 := appendRow("batch-100", smallBatches, best(2), best(3.3))
	verifyDeep := &row{
		name: "verify-deep", unit: "facts/s", ground: prepared, offline: true, must: best(0.45), goal: best(1),
		lacuna: verifyLedger("--deep"), postgres: verifyPeer[*table], tessera: verifyPeer[*tileLog],
	}
	return []*row{
		append1(),
		appendRow("append-64", manyCallers, best(1.6), best(2)),
		batch100,
		batch1000(),
		{
			name: "verify-chain", unit: "facts/s", ground: prepared, offline: true, must: best(1.5), goal: best(2),
			lacuna: verifyLedger(), postgres: verifyPeer[*table], tessera: verifyPeer[*tileLog],
		},
		verifyDeep,
		{
			name: "read-64", unit: "reads/s", ground: prepared, must: best(1.5), goal: best(2),
			lacuna: lookUp((*ledger).Read), postgres: lookUp((*table).Read), tessera: lookUp((*tileLog).Read),
		},
		{
			name: "prove-64", unit: "proofs/s", ground: prepared, must: best(3), goal: best(5),
			lacuna: lookUp((*ledger).Prove), tessera: lookUp((*tileLog).Prove),
		},
		{
			name: "blob-write", unit: "MiB/s", must: best(3), goal: times(1, "disk"),
			lacuna: writeBlobs((*ledger).writeBlob), postgres: writeBlobs((*table).writeBlob),
			plain: writePlainBlobs, plainName: "disk",
		},
		{
			name: "blob-read", unit: "MiB/s", must: best(1), goal: best(2),
			lacuna: readLedgerBlobs, postgres: readTableBlobs,
		},
		{
			name: "disk", unit: "bytes/fact", lowerIsBetter: true, ground: prepared, offline: true, must: times(1.1, pg), goal: times(1, tessera),
			lacuna: bytesAFact[*ledger], postgres: bytesAFact[*table], tessera: bytesAFact[*tileLog],
		},

		against(batch1000(), 0.6, &row{name: "batch-personal", unit: "facts/s", lacuna: personalBatches}),
		against(batch100, 0.65, &row{name: "http-100", unit: "facts/s", lacuna: httpBatches}),
		against(append1(), 0.5, &row{name: "cycle", unit: "cycles/s", lacuna: cycle}),
		against(verifyDeep, 0.9, &row{name: "find", unit: "facts/s", ground: prepared, lacuna: find}),
		against(batch1000(), 1.6, &row{name: "replay", unit: "facts/s", ground: prepared, lacuna: replay}),
		against(batch1000(), 1.6, &row{name: "catch-up", unit: "facts/s", ground: copied, lacuna: catchUp}),
		// The tokens that these two make are entries, so they work on a copy.
		{
			name: "read-64-reader", unit: "reads/s", ground: copied, must: best(1.5), goal: best(2),
			lacuna: asReader(lookUp((*ledger).Read)), postgres: lookUp((*table).Read),
		},
		against(batch1000(), 1.6, &row{name: "replay-reader", unit: "facts/s", ground: copied, lacuna: asReader(replay)}),
		against(batch1000(), 0.7, &row{name: "import", unit: "facts/s", lacuna: importFile}),
		against(append1(), 3, &row{name: "subscribe", unit: microseconds, lowerIsBetter: true, lacuna: subscribe}),
		eraseOneRow("erase-1", copied),
		eraseManyRow("erase-100k", copied),
	}
}

// stubRows are the append rows through gRPC's stock stub, as a program in another language calls.
func stubRows() []*row {
	return []*row{
		appendRow("append-1-stub", loneCaller.byStub(), nil, nil),
		appendRow("append-64-stub", manyCallers.byStub(), best(0.8), nil),
		appendRow("batch-100-stub", smallBatches.byStub(), nil, nil),
		appendRow("batch-1000-stub", largeBatches.byStub(), nil, nil),
	}
}

func clusterRows() []*row {
	return []*row{
		clusterRow("cluster-1", loneCaller, best(1.2), best(2)),
		clusterRow("cluster-64", manyCallers, best(3), best(5)),
		clusterRow("cluster-batch-100", smallBatches, best(1.5), best(2.5)),
		{name: "failover", composed: (*bench).failover},
	}
}

func eraseOneRow(name string, g ground) *row {
	return against(append1(), 3, &row{name: name, unit: microseconds, lowerIsBetter: true, ground: g, lacuna: eraseOne})
}

func eraseManyRow(name string, g ground) *row {
	return against(batch1000(), 0.38, &row{name: name, unit: "facts/s", ground: g, lacuna: eraseMany, meanwhile: 0.5})
}

// against holds r to a multiple of another row of Lacuna's.
func against(baseline *row, factor float64, r *row) *row {
	r.baseline = baseline
	r.must = times(factor, baseline.name)
	return r
}

// microseconds is the unit of the rows whose baseline is the length of a call, and not its rate.
const microseconds = "µs"

func appendRow(name string, a appends, must, goal *report.Target) *row {
	return &row{
		name: name, unit: "facts/s", must: must, goal: goal, batching: a.batching,
		lacuna: a.toLedger, postgres: a.toTable, grouped: a.toGrouped, tessera: a.toLog,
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
	} else if !result.Own {
		result.PeerName = report.BestPeer
	}
	return result
}
