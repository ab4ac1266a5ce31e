package console

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// pageRows is the length of a page of any list.
const pageRows = 25

// A listing is one page of entries. Next is where the following page starts, or 0.
type listing struct {
	Entries []*lacunav1.Entry
	Next    uint64
	// More is set if there is a following page, which may start at entry 0.
	More bool
	// OtherSpellings differ from the subject that was asked for only in letter case.
	OtherSpellings []string
}

func (l *listing) add(page *lacunav1.ReadResponse) {
	l.Entries = append(l.Entries, page.GetEntries()...)
	l.OtherSpellings = append(l.OtherSpellings, page.GetOtherSpellings()...)
	l.Next = page.GetNext()
	l.More = page.Next != nil
}

// read returns entries with their names or, to an auditor, their outlines.
func (r *pageRequest) read(req *lacunav1.ReadRequest) (l listing, _ error) {
	req.Tenant = r.tenant
	if req.From != nil {
		req.Origin = r.origin()
	}
	if r.Reads() {
		for page, err := range lacunav1.Responses(r.ctx, r.ledger.Read, req) {
			if err != nil {
				return l, err
			}
			l.add(page)
		}
		return l, nil
	}
	for outlines, err := range lacunav1.Responses(r.ctx, r.outlines.ReadOutlines, &lacunav1.ReadOutlinesRequest{Tenant: r.tenant, Read: req}) {
		if err != nil {
			return l, err
		}
		l.add(outlines.GetPage())
	}
	return l, nil
}

// list is read for a page that can show part of an answer, under a warning.
func (r *pageRequest) list(req *lacunav1.ReadRequest) (listing, error) {
	l, err := r.read(req)
	return l, r.tolerateDamage(err)
}

// tolerateDamage lets a page show what a call gave before it ended in damage.
func (r *pageRequest) tolerateDamage(err error) error {
	if status.Code(err) != codes.DataLoss {
		return err
	}
	r.Unread = sentence(status.Convert(err).Message())
	return nil
}

// get returns one entry, with its content if that is asked for and the person may read it.
func (r *pageRequest) get(seq uint64, content bool) (*lacunav1.Entry, error) {
	content = content && r.Reads()
	// Backwards, since the origin of a read that goes forwards vouches only for the entries before `from`.
	l, err := r.read(&lacunav1.ReadRequest{
		Filter: &lacunav1.Filter{All: true}, From: &seq, Reverse: true, Limit: 1, Payloads: content, Context: content,
	})
	if err != nil {
		return nil, err
	}
	if len(l.Entries) == 0 || l.Entries[0].GetSeq() != seq {
		return nil, status.Errorf(codes.NotFound, "there is no entry %d: the newest is %d", seq, r.Status.GetSize()-1)
	}
	return l.Entries[0], nil
}

// pathEntry returns the entry whose number is in the path.
func (r *pageRequest) pathEntry(content bool) (*lacunav1.Entry, error) {
	e, err := r.get(r.seq, content)
	if e.GetDamaged() {
		return nil, status.Errorf(codes.DataLoss,
			"entry %d is damaged: it fails its check, so nothing that it says is shown. Tell whoever runs this ledger", r.seq)
	}
	return e, err
}

func (r *pageRequest) pathFact() (*lacunav1.Entry, error) {
	e, err := r.pathEntry(false)
	if e.GetRecord() != nil {
		return nil, status.Errorf(codes.NotFound, "entry %d is not a fact", e.GetSeq())
	}
	return e, err
}
