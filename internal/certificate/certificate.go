// Package certificate reads what the proved entries of a complete erasure say.
// It needs no ledger, so the console and an offline check read them alike.
package certificate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Limits says where the guarantee of a certificate ends.
var Limits = []string{
	"Content that a client read before the erasure is beyond the daemon's reach.",
	"So is a copy of the keys that was made by other means before the erasure.",
	"So are blocks that a disk or a copy-on-write file system keeps after an overwrite.",
	"The facts' permanent fields remain, and the erasure shows for ever which facts went together.",
	"The certificate covers what it lists. It does not show that no other fact is about the same person.",
}

// Certificate is what the entries of a complete erasure say, and nothing more.
type Certificate struct {
	Erasure, Completion    chain.Seq
	OrderedAt, CompletedAt time.Time
	OrderedBy, DecidedBy   chain.Principal
	Target                 entryv1.Target
	Cascade                bool
	Policy                 string

	// Facts are all that were erased, and Cascaded those of them that the cascade reached.
	Facts    []chain.Seq
	Cascaded []*entryv1.Erased
	// Reasons are the records that lost their reason.
	Reasons []chain.Seq
	// Names and Blobs were shredded apart from the facts' own blobs. Surviving were not.
	Names, Blobs, Surviving []chain.BlobNumber
	Withheld                []*entryv1.Withheld

	// Stores no longer hold the secrets. Retired ones were given up first, and may.
	Stores, Retired []string
	Recorded        bool
	// Repeats is set if a restore carried the erasure over from entries that were lost.
	// OrderedAt is then the first time, and RepeatedAt the restore's.
	Repeats    *entryv1.Repeat
	RepeatedAt time.Time
}

// Read takes entries that have been proved. Nothing signs their
// choice, so it fails unless they are every entry of one erasure, and its completion.
func Read(entries []*chain.Entry) (*Certificate, error) {
	if len(entries) == 0 || entries[0].Kind() != chain.KindErasure || entries[0].ErasureSeq() != entries[0].Seq {
		return nil, errors.New("the certificate does not begin with an erasure")
	}
	first := entries[0]
	last := entries[len(entries)-1]
	parts := entries[:len(entries)-1]
	order := first.Record.GetErasure()
	completion := last.Record.GetCompletion()
	if completion == nil || chain.Seq(completion.GetErasure()) != first.Seq {
		return nil, fmt.Errorf("the certificate does not end with the completion of erasure %d", first.Seq)
	}
	if want := int(order.GetRemaining()) + 1; len(parts) != want {
		return nil, fmt.Errorf("erasure %d has %d entries, and the certificate holds %d", first.Seq, want, len(parts))
	}
	c := &Certificate{
		Erasure: first.Seq, Completion: last.Seq, OrderedAt: first.FirstTime(), CompletedAt: last.FirstTime(),
		OrderedBy: first.Principal, DecidedBy: chain.PrincipalFromProto(order.GetDecidedBy()),
		Target: order.GetTarget(), Cascade: order.GetCascade(), Policy: order.GetPolicy(),
		Stores: completion.GetStores(), Retired: completion.GetRetired(), Recorded: completion.GetRecorded(),
		Repeats: first.Record.GetRepeats(),
	}
	if c.Repeats != nil {
		c.RepeatedAt = first.Time()
	}
	for i, part := range parts {
		if part.Kind() != chain.KindErasure || part.ErasureSeq() != first.Seq || part.Seq != first.Seq+chain.Seq(i) {
			return nil, fmt.Errorf("entry %d is not the next part of erasure %d", part.Seq, first.Seq)
		}
		c.add(part.Record.GetErasure())
	}
	return c, nil
}

func (c *Certificate) add(part *entryv1.Erasure) {
	for _, erased := range part.GetEntries() {
		if erased.GetRecord() {
			c.Reasons = append(c.Reasons, chain.Seq(erased.GetSeq()))
			continue
		}
		c.Facts = append(c.Facts, chain.Seq(erased.GetSeq()))
		if erased.GetCascadeFrom() != 0 {
			c.Cascaded = append(c.Cascaded, erased)
		}
	}
	for _, ref := range slices.Concat(part.GetUncited(), part.GetNamed()) {
		if number := chain.BlobNumber(ref.GetNumber()); ref.GetSharing() == entryv1.Sharing_SHARING_NAME {
			c.Names = append(c.Names, number)
		} else {
			c.Blobs = append(c.Blobs, number)
		}
	}
	for _, number := range part.GetSurviving() {
		c.Surviving = append(c.Surviving, chain.BlobNumber(number))
	}
	c.Withheld = append(c.Withheld, part.GetWithheld()...)
}

// Runs writes ascending numbers as "3, 5-9", with dash inside a run. It stops
// after the most runs that there is room for, and says how many numbers are left.
func Runs[N ~uint64](numbers []N, dash string, most int) (text string, left int) {
	var runs []string
	for len(numbers) > 0 && len(runs) < most {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[n-1]+1 {
			n++
		}
		run := fmt.Sprint(numbers[0])
		if n > 1 {
			run += fmt.Sprint(dash, numbers[n-1])
		}
		runs = append(runs, run)
		numbers = numbers[n:]
	}
	return strings.Join(runs, ", "), len(numbers)
}
