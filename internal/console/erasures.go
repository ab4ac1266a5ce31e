package console

import (
	"fmt"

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
	Facts                                      string
	Cascaded, Reasons, Names, Blobs, Surviving uint64
	Withheld                                   uint64
	Limits                                     []string
}

func (v *visit) listErasures(before uint64, limit uint32, find string) (*lacunav1.ListErasuresResponse, error) {
	origin := v.origin()
	if v.Erases() || find != "" {
		return v.compliance.ListErasures(v.ctx, &lacunav1.ListErasuresRequest{Tenant: v.tenant, Before: before, Origin: origin, Limit: limit, Find: find})
	}
	outlines, err := v.outlines.ListErasureOutlines(v.ctx, &lacunav1.ListErasureOutlinesRequest{Tenant: v.tenant, Before: before, Origin: origin, Limit: limit})
	return outlines.GetPage(), err
}

func (v *visit) erasures() (err error) {
	var t target
	if id := v.r.PathValue("target"); id != "" {
		if t, err = v.recall(id); err != nil {
			return err
		}
	}
	list, err := v.listErasures(v.fromOrZero(), pageRows, t.Text)
	if err != nil {
		return err
	}
	return render(v, "erasures", erasuresPage{list, t.Text})
}

func (v *visit) findErasures() error {
	t, err := v.postedTarget()
	if err != nil {
		return v.orForm(err, (*visit).erasures)
	}
	return v.goTo("erasures/found/%s", v.keep(t))
}

func (v *visit) erasure() error {
	seq, err := v.seq()
	if err != nil {
		return err
	}
	if !v.Audits() {
		return v.goToSeq("entries/%d", seq, v.origin()) // a reader follows a marker to the entry itself
	}
	list, err := v.listErasures(seq+1, 1, "")
	if err != nil {
		return err
	}
	if len(list.GetErasures()) == 0 || list.GetErasures()[0].GetSeq() != seq {
		return status.Errorf(codes.NotFound, "there is no erasure %d", seq)
	}
	p := erasurePage{Erasure: list.GetErasures()[0]}
	if p.GetComplete() {
		if p.Certificate, err = v.certificate(seq); err != nil {
			return err
		}
	}
	return render(v, "erasure", p)
}

func (v *visit) certificate(seq uint64) (*printedCertificate, error) {
	var file []byte
	for chunk, err := range v.certificateFile(seq) {
		if err != nil {
			return nil, err
		}
		file = append(file, chunk...)
	}
	proof, err := chain.ParseProof(file)
	if err != nil {
		return nil, err
	}
	proved, err := proof.Check([]string{v.Status.GetKey()})
	if err != nil {
		return nil, err
	}
	read, err := certificate.Read(proved.Entries)
	if err != nil {
		return nil, err
	}
	c := &printedCertificate{
		Proved: proved, Limits: certificate.Limits, Facts: runs(read.Facts), Cascaded: uint64(len(read.Cascaded)), Reasons: uint64(len(read.Reasons)),
		Names: uint64(len(read.Names)), Blobs: uint64(len(read.Blobs)), Surviving: uint64(len(read.Surviving)),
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
