package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/bench/daemon"
	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/wide"
)

// smallFacts is the size of the ledger that wide compares with. It fills a tile at least.
func (b *bench) smallFacts() int { return min(10_000, max(256, b.facts/2)) }

// wide times every command, route and page. The row's figures are those of the one that is worst against its limit.
func (b *bench) wide(ctx context.Context) (_ report.Result, err error) {
	rounds := 2*b.runs - 1
	erasures := b.smallFacts() / 100
	onBig := wide.OnBig(rounds, erasures)
	onCopy := wide.OnCopy(rounds, erasures)
	if err := wide.CheckCoverage(ctx, b.binary, b.tree, onBig, onCopy); err != nil {
		return report.Result{}, err
	}
	large, err := b.bigLedger(ctx)
	if err != nil {
		return report.Result{}, err
	}
	parts, err := b.compare(ctx, onBig, large, false)
	if err != nil {
		return report.Result{}, err
	}
	more, err := b.compareCopy(ctx, onCopy)
	if err != nil {
		return report.Result{}, err
	}
	parts = append(parts, more...)

	worst := slices.MaxFunc(parts, func(a, b report.Result) int { return cmp.Compare(*a.Ratio/a.Must.Factor, *b.Ratio/b.Must.Factor) })
	flagged := slices.DeleteFunc(slices.Clone(parts), func(part report.Result) bool { return *part.Must.Met })
	worst.Note = fmt.Sprintf("%d of %d calls grow faster than their job; the worst against its limit is %s", len(flagged), len(parts), worst.Row)
	worst.Row = "wide"
	worst.Parts = parts
	return worst, nil
}

func (b *bench) compareCopy(ctx context.Context, script wide.Script) (_ []report.Result, err error) {
	original, err := b.sharedLedger(ctx, &b.ledger, b.facts)
	if err != nil {
		return nil, err
	}
	l, err := original.clone(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.close(ctx)) }()
	return b.compare(ctx, script, l, true)
}

// compare runs a script on a ledger and on a new small one, over TLS.
func (b *bench) compare(ctx context.Context, script wide.Script, large *ledger, stores bool) (_ []report.Result, err error) {
	small, err := b.newLedger(ctx, b.smallFacts())
	if err != nil {
		return nil, err
	}
	after := cleanups{small.close, large.stop}
	defer func() { err = errors.Join(err, after.close(ctx)) }()
	var sites []*wide.Site
	for _, l := range []*ledger{small, large} {
		site, err := l.site(ctx, stores, &after)
		if err != nil {
			return nil, err
		}
		sites = append(sites, site)
		after.add(func(ctx context.Context) error {
			l.acknowledged.Add(site.Appended)
			l.erased += site.Erased
			return l.serve(ctx) // Only a ledger that serves has its counts checked when it stops.
		})
	}
	b.progress.Printf("wide, on %d and %d facts", sites[0].Facts, sites[1].Facts)
	quiesce()
	return script.Compare(ctx, sites[0], sites[1])
}

// site stops the ledger, and sets it up for TLS and, if asked, a snapshot store and a deletion ledger.
// With -follower it becomes a cluster.
func (l *ledger) site(ctx context.Context, stores bool, after *cleanups) (_ *wide.Site, err error) {
	if err := l.stop(ctx); err != nil {
		return nil, err
	}
	l.TLS, err = daemon.NewCertificate(l.Home)
	if err != nil {
		return nil, err
	}
	if stores {
		l.Snapshots = filepath.Join(l.Home, "snapshots")
		l.DeletionLedger = filepath.Join(l.Home, "deletions")
		if err := errors.Join(os.Mkdir(l.Snapshots, 0o700), os.Mkdir(l.DeletionLedger, 0o700)); err != nil {
			return nil, err
		}
	}
	if l.bench.follower {
		c, err := l.foundCluster(ctx, after)
		if err != nil {
			return nil, err
		}
		c.callFollower()
	}
	return wide.NewSite(l.Daemon, l.acknowledged.Load())
}
