//go:build outside

package ledger_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestErasingOnAFullDiskLetsAppendsResume(t *testing.T) {
	dir, inside := smallDisk(t)
	if !inside {
		return
	}
	content := string(noise(200_000))
	// Each start begins a new pack.
	open := func() *ledger.Ledger {
		reserve := durable.NewReserve(durable.Disk{}, filepath.Join(dir, "reserve"))
		return must(ledger.Open(ledger.Options{Dir: filepath.Join(dir, "data"), KeysDir: filepath.Join(dir, "keys"), Reserve: reserve}))
	}
	add := func(l *ledger.Ledger, count int) (seqs []chain.Seq) {
		for range count {
			seqs = append(seqs, l.Size())
			ledgertest.Append(t, l, fact("s", content))
			flush(t, l)
		}
		return seqs
	}
	l := open()
	halfDead := add(l, 76)
	ledgertest.Close(t, l)
	l = open()
	whollyDead := add(l, 24)

	occupy(t, filepath.Join(dir, "other"))
	for {
		_, err := l.Append(ctx, tester, facts(fact("s", content)))
		if errors.Is(err, fault.ErrDiskFull) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		whollyDead = append(whollyDead, l.Size()-1)
		_ = l.Flush() // this may be the write that meets the full disk
	}
	flush(t, l)

	// The reserve's room is too little to move what stays of the older pack, and
	// with the newer pack's it is still too little for appends.
	erase(t, l, append(halfDead[:42:42], whollyDead...)...)
	if err := l.Reclaim(ctx); err != nil {
		t.Fatal(err)
	}
	ledgertest.Append(t, l, fact("s", "appends resume"))
	for _, seq := range halfDead[42:] {
		if string(payload(l, seq).GetData()) != content {
			t.Fatalf("fact %d does not read", seq)
		}
	}
	ledgertest.Close(t, l)
}
