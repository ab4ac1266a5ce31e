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
	"What a person or a program read before the erasure is beyond the ledger's reach. A service that says it has deleted its copies is taken at its word.",
	"A copy of the ledger's keys that was made by other means before the erasure still opens the content, unless this certificate says that it no longer does.",
	"The same goes for old data that a disk keeps after it is overwritten.",
	"A change of keys does not reach a copy that was opened before it, or that is kept with a backup of the root key.",
	"Each fact's number, id, type, times and labels remain, and the erasure shows for ever which facts went together.",
	"A fact of which only a part was removed keeps the rest, which shows where the removed values stood.",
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

	// ApprovedBy is set if a second principal agreed to what OrderedBy asked for. Request
	// is the entry that asked, or 0 if a restore carried the erasure over without it.
	ApprovedBy *chain.Principal
	Request    chain.Seq
	// RestOf is the earlier erasure of which this one took what was owed, or 0.
	RestOf chain.Seq

	// Facts went whole. Partly lost parts, and keep their remainder. Cascaded are those of either that the cascade reached.
	Facts, Partly []chain.Seq
	Cascaded      []*entryv1.Erased
	// Reasons are the records that lost their reason.
	Reasons []chain.Seq
	// Names, StreamNames and Blobs were shredded apart from the facts' own blobs. Surviving were not.
	Names, StreamNames, Blobs, Surviving []chain.BlobNumber
	Withheld                             []*entryv1.Withheld
	// Owed is what the erasure left of its target, by cause. Whoever shows a certificate must show [Certificate.Warning].
	Owed []Debt

	// Stores no longer hold the secrets. Retired ones were given up first, and may.
	Stores, Retired []string
	Recorded        bool
	// Repeats is set if a restore carried the erasure over from entries that were lost.
	// OrderedAt is then the first time, and RepeatedAt the restore's.
	Repeats    *entryv1.Repeat
	RepeatedAt time.Time

	// Copies says whether earlier copies of the keys are dead. Rotation is the entry that it rests on, or 0.
	Copies    Copies
	Rotation  chain.Seq
	RotatedAt time.Time

	// Consumers may have been given what was erased.
	Consumers []Consumer
}

// Read takes entries that have been proved. Nothing signs their
// choice, so it fails unless they are every entry of one erasure, its completion,
// answers of the consumers that it lists, and perhaps a later rotation.
func Read(entries []*chain.Entry) (*Certificate, error) {
	if len(entries) == 0 || entries[0].Kind() != chain.KindErasure || entries[0].ErasureSeq() != entries[0].Seq {
		return nil, errors.New("the certificate does not begin with an erasure")
	}
	var rotation *chain.Entry
	if last := len(entries) - 1; entries[last].Kind() == chain.KindRotation {
		rotation = entries[last]
		entries = entries[:last]
	}
	entries, answers := cutAnswers(entries)
	first := entries[0]
	last := entries[len(entries)-1]
	orders := entries[:len(entries)-1]
	order := first.Record.GetErasure()
	completion := last.Record.GetCompletion()
	if completion == nil || chain.Seq(completion.GetErasure()) != first.Seq {
		return nil, fmt.Errorf("the certificate does not end with the completion of erasure %d", first.Seq)
	}
	if want := int(order.GetRemaining()) + 1; len(orders) != want {
		return nil, fmt.Errorf("erasure %d has %d entries, and the certificate holds %d", first.Seq, want, len(orders))
	}
	c := &Certificate{
		Erasure: first.Seq, Completion: last.Seq, OrderedAt: first.FirstTime(), CompletedAt: last.FirstTime(),
		OrderedBy: first.Principal, DecidedBy: chain.PrincipalFromProto(order.GetDecidedBy()),
		Target: order.GetTarget(), Cascade: order.GetCascade(), Policy: order.GetPolicy(),
		Stores: completion.GetStores(), Retired: completion.GetRetired(), Recorded: completion.GetRecorded(),
		Repeats: first.Record.GetRepeats(), RestOf: chain.Seq(order.GetRestOf()), Copies: CopiesNotRotated,
	}
	if approval := order.GetApproval(); approval != nil {
		c.ApprovedBy = new(chain.PrincipalFromProto(approval.GetBy()))
		c.Request = chain.Seq(approval.GetRequest())
	}
	if c.Repeats != nil {
		c.RepeatedAt = first.Time()
	}
	var owed []*entryv1.Owed
	for i, e := range orders {
		if e.Kind() != chain.KindErasure || e.ErasureSeq() != first.Seq || e.Seq != first.Seq+chain.Seq(i) {
			return nil, fmt.Errorf("entry %d is not the next entry of erasure %d", e.Seq, first.Seq)
		}
		c.add(e.Record.GetErasure())
		owed = append(owed, e.Record.GetErasure().GetOwed()...)
	}
	c.Owed = debtsOf(owed)
	if err := c.readConsumers(completion.GetConsumers(), answers); err != nil {
		return nil, err
	}
	if rotation != nil {
		if err := c.readRotation(rotation, orders); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Certificate) add(order *entryv1.Erasure) {
	for _, erased := range order.GetEntries() {
		seq := chain.Seq(erased.GetSeq())
		switch {
		case erased.GetRecord():
			c.Reasons = append(c.Reasons, seq)
		case erased.GetPartly():
			c.Partly = append(c.Partly, seq)
		default:
			c.Facts = append(c.Facts, seq)
		}
		if erased.GetCascadeFrom() != 0 {
			c.Cascaded = append(c.Cascaded, erased)
		}
	}
	for _, ref := range slices.Concat(order.GetUncited(), order.GetNamed()) {
		switch blob := chain.RefFromProto(ref); blob.Sharing {
		case chain.SharedName:
			c.Names = append(c.Names, blob.Number)
		case chain.SharedStream:
			c.StreamNames = append(c.StreamNames, blob.Number)
		default:
			c.Blobs = append(c.Blobs, blob.Number)
		}
	}
	for _, number := range order.GetSurviving() {
		c.Surviving = append(c.Surviving, chain.BlobNumber(number))
	}
	c.Withheld = append(c.Withheld, order.GetWithheld()...)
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
