// Package report judges measurements against their targets, and writes them as
// JSON Lines, as tables and as a chart.
package report

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
)

// Lacuna is the contestant that the others are compared with.
const Lacuna = "lacuna"

// The peers. Grouped is PostgreSQL behind an application that groups its callers.
const (
	PostgreSQL = "postgresql"
	Grouped    = "grouped"
	Tessera    = "tessera"
	Etcd       = "etcd"
	// BestPeer stands for whichever of them does best in a row, until the row is judged.
	BestPeer = "best peer"
)

// Peers have columns of their own.
var Peers = []string{PostgreSQL, Grouped, Tessera, Etcd}

// Result is one row. Its figures are medians.
type Result struct {
	Row    string  `json:"row"`
	Lacuna float64 `json:"lacuna"`
	// Peer and Ratio, which is Lacuna over Peer, are null if no peer was run.
	Peer     *float64 `json:"peer"`
	PeerName string   `json:"peer_name"`
	Ratio    *float64 `json:"ratio"`

	Unit          string `json:"unit"`
	LowerIsBetter bool   `json:"lower_is_better,omitempty"`
	// Own rows are held against Lacuna's own figures, since no peer does the job.
	Own  bool    `json:"own,omitempty"`
	Must *Target `json:"must,omitempty"`
	Goal *Target `json:"goal,omitempty"`
	// Job is how a call's time may grow with the ledger, "constant" or "linear", and Facts the size that it was timed at.
	Job   string `json:"job,omitempty"`
	Facts uint64 `json:"facts,omitempty"`
	// Runs has every contestant's figures, in the order in which they were taken.
	Runs map[string]Runs `json:"runs,omitempty"`
	Cost Cost            `json:"cost,omitzero"`
	Note string          `json:"note,omitempty"`
	// Parts have targets of their own, and the row's "must" holds only if theirs do.
	Parts []Result `json:"parts,omitempty"`
}

// Cost is what Lacuna's runs used.
type Cost struct {
	// CPU is that of Lacuna's processes and GeneratorCPU the benchmark's own, in microseconds a fact, call or MiB.
	CPU          float64 `json:"cpu_us,omitempty"`
	GeneratorCPU float64 `json:"generator_cpu_us,omitempty"`
	// Memory is the peak of anonymous memory, and MemoryAllowed its limit, in MiB.
	Memory        float64 `json:"memory_mib,omitempty"`
	MemoryAllowed float64 `json:"memory_allowed_mib,omitempty"`
}

// Target is a multiple of another contestant's figure.
type Target struct {
	Factor float64 `json:"factor"`
	Of     string  `json:"of"`
	// Met is null if that contestant was not run.
	Met *bool `json:"met"`
}

// Runs are one contestant's figures.
type Runs []float64

// Median is 0 if there are no runs.
func (r Runs) Median() float64 {
	if len(r) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[(len(r)-1)/2] + sorted[len(r)/2]) / 2
}

// Spread is half the range of the runs, as a share of their median.
func (r Runs) Spread() float64 { return (slices.Max(r) - slices.Min(r)) / 2 / r.Median() }

// Judge fills in the medians, the ratio and the verdicts from Runs and Parts.
func (r *Result) Judge() {
	r.Lacuna = r.Runs[Lacuna].Median()
	r.PeerName = r.resolved(r.PeerName)
	if peer := r.Runs[r.PeerName].Median(); peer > 0 {
		r.Peer = new(peer)
		r.Ratio = new(r.Lacuna / peer)
	}
	r.Must = r.judged(r.Must)
	r.Goal = r.judged(r.Goal)
	if r.Must != nil && slices.ContainsFunc(r.Parts, func(part Result) bool { return part.Must.missed() }) {
		r.Must.Met = new(false)
	}
}

// resolved puts a peer's name in the place of BestPeer, if any was run.
func (r *Result) resolved(name string) string {
	ran := slices.DeleteFunc(slices.Clone(Peers), func(peer string) bool { return len(r.Runs[peer]) == 0 })
	if name != BestPeer || len(ran) == 0 {
		return name
	}
	return slices.MaxFunc(ran, func(a, b string) int {
		return cmp.Compare(r.Advantage(r.Runs[a].Median()), r.Advantage(r.Runs[b].Median()))
	})
}

func (r *Result) judged(t *Target) *Target {
	if t == nil {
		return nil
	}
	judged := &Target{Factor: t.Factor, Of: r.resolved(t.Of)}
	if other := r.Runs[judged.Of].Median(); other > 0 && len(r.Runs[Lacuna]) > 0 {
		bar := t.Factor * other
		judged.Met = new(r.Lacuna == bar || r.Lacuna < bar == r.LowerIsBetter)
	}
	return judged
}

func (t *Target) missed() bool { return t != nil && t.Met != nil && !*t.Met }

// Advantage turns a ratio so that more is better.
func (r *Result) Advantage(ratio float64) float64 {
	if r.LowerIsBetter {
		return 1 / ratio
	}
	return ratio
}

// ReadLines reads results that were written as JSON Lines.
func ReadLines(from io.Reader) (results []Result, err error) {
	for decoder := json.NewDecoder(from); decoder.More(); {
		var result Result
		if err := decoder.Decode(&result); err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}
