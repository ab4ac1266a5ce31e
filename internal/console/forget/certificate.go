package forget

import (
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A printedCertificate holds only what its file proves, in words for the person who asked to be forgotten.
type printedCertificate struct {
	*chain.Proved
	Facts, Partly string
	Cascaded      uint64
	// Also is what was removed beside the facts, and Shared what stays because others use it.
	Also, Shared string
	// Left has a line for each cause for which some of the target stays.
	Left []string
	// Owed is set if the erasure listed that, so that it can be known to have gone.
	Owed bool
	// Copies says whether earlier copies of the keys are dead.
	Copies string
	// Consumers says of each whether it has confirmed.
	Consumers []string
	Limits    []string
}

// DownloadCertificate gives the file that is the proof.
func DownloadCertificate(r *web.Request) error {
	return r.Send(fmt.Sprintf("certificate-%d.json", r.Seq), certificateFile(r))
}

func certificateFile(r *web.Request) web.File {
	request := &lacunav1.GetCertificateRequest{Tenant: r.Tenant, Seq: r.Seq, Origin: r.Origin()}
	return web.Chunks(lacunav1.Responses(r.Ctx, r.Compliance.GetCertificate, request))
}

func readCertificate(r *web.Request) (*printedCertificate, error) {
	file, err := web.Gather(certificateFile(r), math.MaxInt)
	if err != nil {
		return nil, err
	}
	proof, err := chain.ParseProof(file)
	if err != nil {
		return nil, err
	}
	proved, err := proof.Check([]string{r.Status.GetKey()})
	if err != nil {
		return nil, err
	}
	read, err := certificate.Read(proved.Entries)
	if err != nil {
		return nil, err
	}
	c := &printedCertificate{
		Proved: proved, Limits: certificate.Limits, Facts: words.Runs(read.Facts), Partly: words.Runs(read.Partly),
		Cascaded: length(read.Cascaded), Left: leftOf(read), Owed: len(read.Owed) > 0, Shared: sharedOf(read), Copies: copiesOf(read),
		Also: words.Series(
			words.Some(length(read.Names), "name of a person", "names of people"),
			words.Some(length(read.StreamNames), "name of a stream", "names of streams"),
			words.Some(length(read.Blobs), "other piece of content", "other pieces of content"),
			words.Some(length(read.Reasons), "written reason", "written reasons")),
	}
	for _, consumer := range read.Consumers {
		c.Consumers = append(c.Consumers, consumerInWords(consumer))
	}
	return c, nil
}

func length[T any](items []T) uint64 { return uint64(len(items)) }

func leftOf(c *certificate.Certificate) (lines []string) {
	numbered := func(label string, seqs []chain.Seq) string {
		if len(seqs) == 0 {
			return ""
		}
		return fmt.Sprintf("%s%s (%s)", label, words.Facts(length(seqs)), words.Runs(seqs))
	}
	for _, debt := range c.Owed {
		what := words.Series(numbered("", debt.Facts), numbered("the person's fields in ", debt.PartsOf),
			words.Some(length(debt.Names), "name of a person", "names of people"),
			words.Some(length(debt.StreamNames), "name of a stream", "names of streams"),
			words.Some(length(debt.Blobs), "other piece of content", "other pieces of content"))
		lines = append(lines, words.Sentence(what+": "+debt.Why()))
	}
	// A retention run, and an erasure of format 1, list nothing as owed.
	if len(lines) == 0 && len(c.Withheld) > 0 {
		lines = append(lines, "What a hold or a retention rule kept.")
	}
	return lines
}

// sharedOf tells the names of others from the person's own. If hers stays it is listed as owed, but by no erasure of format 1.
func sharedOf(c *certificate.Certificate) string {
	var owed []chain.BlobNumber
	for _, debt := range c.Owed {
		owed = slices.Concat(owed, debt.Names, debt.StreamNames, debt.Blobs)
	}
	slices.Sort(owed)
	others := slices.DeleteFunc(slices.Clone(c.Surviving), func(number chain.BlobNumber) bool {
		_, isOwed := slices.BinarySearch(owed, number)
		return isOwed
	})
	if len(others) == 0 {
		return ""
	}
	count := words.Count(length(others), "name or shared screen", "names or shared screens")
	if c.Target == entryv1.Target_TARGET_SUBJECT && (len(c.Withheld) == 0 || len(c.Owed) > 0) {
		return "The erased facts also named other people, or used screens that other facts share. Those stay for the other facts (" +
			count + "). None of them is the name of the person whom this erasure is about."
	}
	return "The erased facts used " + count + " that other facts or holds still need. Those stay."
}

func copiesOf(c *certificate.Certificate) string {
	changed := "The ledger changed its keys on " + words.Date(timestamppb.New(c.RotatedAt))
	switch c.Copies {
	case certificate.CopiesDead:
		return changed + ". Since then, no earlier copy of its files opens what was erased."
	case certificate.CopiesPartlyDead:
		return changed + ", but some of what was erased is older than its present root key. A copy from that time may still open it."
	case certificate.CopiesRootInside:
		return changed + ", but keeps its root key with its files. An earlier copy of those files, if one was made, still opens what was erased."
	}
	return "The ledger has not changed its keys since. An earlier copy of its files, if one was made, still opens what was erased."
}

func consumerInWords(c certificate.Consumer) string {
	on := func(e *chain.Entry) string { return words.Date(timestamppb.New(e.FirstTime())) }
	switch {
	case c.Confirmation != nil:
		return fmt.Sprintf("%s said on %s that it has deleted its copies.", c.Name, on(c.Confirmation))
	case c.Dismissal != nil:
		return fmt.Sprintf("%s was removed on %s without confirming, and may still hold copies.", c.Name, on(c.Dismissal))
	}
	return c.Name + " has not confirmed yet, and may still hold copies."
}
