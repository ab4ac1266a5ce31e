package console

import (
	"fmt"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxRuns is how many runs of fact numbers fit on a printed certificate.
const maxRuns = 24

type erasuresPage struct {
	*lacunav1.ListErasuresResponse
	Find string
}

type erasurePage struct {
	*lacunav1.Erasure
	// Certificate is nil until the erasure is complete.
	Certificate *printedCertificate
}

// A printedCertificate holds only what its file proves.
type printedCertificate struct {
	*chain.Proved
	Facts, Partly                              string
	Cascaded, Reasons, Names, Blobs, Surviving uint64
	Withheld, StreamNames                      uint64
	// Warning is set if the erasure left something of its target, and Owed says what and why.
	Warning string
	Owed    []string
	// Copies says whether earlier copies of the keys are dead.
	Copies string
	// Consumers says of each whether it has confirmed.
	Consumers []string
	Limits    []string
}

func (r *pageRequest) listErasures(before uint64, limit uint32, find string) (*lacunav1.ListErasuresResponse, error) {
	if r.Erases() || find != "" {
		request := &lacunav1.ListErasuresRequest{Tenant: r.tenant, Before: before, Origin: r.origin(), Limit: limit, Find: find}
		return r.compliance.ListErasures(r.ctx, request)
	}
	request := &lacunav1.ListErasureOutlinesRequest{Tenant: r.tenant, Before: before, Origin: r.origin(), Limit: limit}
	outlines, err := r.outlines.ListErasureOutlines(r.ctx, request)
	return outlines.GetPage(), err
}

func (r *pageRequest) erasures() (err error) {
	var t target
	if id := r.request.PathValue("target"); id != "" {
		t, err = r.recall(id)
		if err != nil {
			return err
		}
	}
	list, err := r.listErasures(r.fromOrZero(), pageRows, t.Text)
	if err != nil {
		return err
	}
	return render(r, "erasures", erasuresPage{list, t.Text})
}

func (r *pageRequest) findErasures() error {
	t, err := r.postedTarget()
	if err != nil {
		return r.orForm(err, r.erasures)
	}
	return r.goTo("erasures/found/%s", r.keep(t))
}

func (r *pageRequest) erasure() error {
	if !r.Audits() {
		return r.goToSeq("entries/%d", r.seq, r.origin()) // a reader follows a marker to the entry itself
	}
	list, err := r.listErasures(r.seq+1, 1, "")
	if err != nil {
		return err
	}
	if len(list.GetErasures()) == 0 || list.GetErasures()[0].GetSeq() != r.seq {
		return status.Errorf(codes.NotFound, "there is no erasure %d", r.seq)
	}
	p := erasurePage{Erasure: list.GetErasures()[0]}
	if p.GetComplete() {
		p.Certificate, err = r.certificate()
		if err != nil {
			return err
		}
	}
	return render(r, "erasure", p)
}

func (r *pageRequest) certificate() (*printedCertificate, error) {
	file, err := gather(r.certificateFile(), math.MaxInt)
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
		Proved: proved, Limits: certificate.Limits, Facts: runs(read.Facts), Partly: runs(read.Partly),
		Warning: read.Warning(), Copies: read.CopiesInWords(), StreamNames: uint64(len(read.StreamNames)),
		Cascaded: uint64(len(read.Cascaded)), Reasons: uint64(len(read.Reasons)),
		Names: uint64(len(read.Names)), Blobs: uint64(len(read.Blobs)), Surviving: uint64(len(read.Surviving)),
	}
	for _, debt := range read.Owed {
		c.Owed = append(c.Owed, sentence(debt.What("–", maxRuns)+": "+debt.Why()))
	}
	for _, consumer := range read.Consumers {
		c.Consumers = append(c.Consumers, consumer.InWords())
	}
	for _, kept := range read.Withheld {
		c.Withheld += kept.GetFacts()
	}
	return c, nil
}

// runs writes ascending seqs as "3, 7–12".
func runs(seqs []chain.Seq) string {
	text, left := certificate.Runs(seqs, "–", maxRuns)
	if left > 0 {
		text += fmt.Sprintf(", and %s more that the certificate file lists", number(uint64(left)))
	}
	return text
}
