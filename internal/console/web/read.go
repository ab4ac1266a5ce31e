package web

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// PageRows is the length of a page of any list.
const PageRows = 25

// A Row is an entry in a list.
type Row struct {
	*lacunav1.Entry
	// CorrectedBy is the last fact that supersedes it, or 0.
	CorrectedBy uint64
}

// A Listing is one page of entries.
type Listing struct {
	Rows []Row
	// Previous and Next are where the pages on either side begin, if there are any.
	Previous, Next *uint64
}

// read returns entries with their names or, to an auditor, their outlines. With an error, it returns those that came before it.
func (r *Request) read(req *lacunav1.ReadRequest) (entries []*lacunav1.Entry, next *uint64, _ error) {
	req.Tenant = r.Tenant
	if req.From != nil {
		req.Origin = r.Origin()
	}
	add := func(page *lacunav1.ReadResponse) {
		entries = append(entries, page.GetEntries()...)
		next = page.Next
	}
	if r.Reads() {
		for page, err := range lacunav1.Responses(r.Ctx, r.Ledger.Read, req) {
			if err != nil {
				return entries, next, err
			}
			add(page)
		}
		return entries, next, nil
	}
	for outlines, err := range lacunav1.Responses(r.Ctx, r.Console.ReadOutlines, &lacunav1.ReadOutlinesRequest{Tenant: r.Tenant, Read: req}) {
		if err != nil {
			return entries, next, err
		}
		add(outlines.GetPage())
	}
	return entries, next, nil
}

// List reads for a page that can show part of an answer, under a warning.
func (r *Request) List(req *lacunav1.ReadRequest) (l Listing, _ error) {
	entries, next, err := r.read(req)
	if err := r.TolerateDamage(err); err != nil {
		return l, err
	}
	l.Next = next
	l.Rows, err = r.Rows(entries)
	return l, err
}

// ListPage is List for the page that the address asks for: the one that begins at "from", or that ends at "back".
func (r *Request) ListPage(req *lacunav1.ReadRequest) (Listing, error) {
	// beside returns the seq that follows another in the list's order, or that comes before it.
	newestFirst := req.GetReverse()
	beside := func(seq uint64, follows bool) *uint64 {
		switch {
		case follows != newestFirst:
			return new(seq + 1)
		case seq > 0:
			return new(seq - 1)
		}
		return nil
	}
	req.Limit = PageRows
	back := r.Number("back")
	if back == nil {
		req.From = r.Number("from")
		l, err := r.List(req)
		if req.From != nil {
			l.Previous = beside(req.GetFrom(), false)
		}
		return l, err
	}
	req.From = back
	req.Reverse = !newestFirst
	l, err := r.List(req)
	slices.Reverse(l.Rows)
	l.Previous = l.Next
	l.Next = beside(*back, true)
	return l, err
}

// Rows marks the entries that have been corrected.
func (r *Request) Rows(entries []*lacunav1.Entry) (rows []Row, _ error) {
	req := &lacunav1.ListCorrectionsRequest{Tenant: r.Tenant}
	for _, e := range entries {
		req.Facts = append(req.Facts, e.GetSeq())
	}
	corrections, err := r.Console.ListCorrections(r.Ctx, req)
	for _, e := range entries {
		rows = append(rows, Row{e, corrections.GetCorrectedBy()[e.GetSeq()]})
	}
	return rows, err
}

// TolerateDamage lets a page show what a call gave before it ended in damage.
func (r *Request) TolerateDamage(err error) error {
	if status.Code(err) != codes.DataLoss {
		return err
	}
	r.Unread = words.Problem(err)
	return nil
}

// Get returns one entry, with its content if that is asked for and the person may read it.
func (r *Request) Get(seq uint64, content bool) (*lacunav1.Entry, error) {
	content = content && r.Reads()
	// Backwards, since the origin of a read that goes forwards vouches only for the entries before `from`.
	entries, _, err := r.read(&lacunav1.ReadRequest{
		Filter: &lacunav1.Filter{All: true}, From: &seq, Reverse: true, Limit: 1, Payloads: content, Context: content,
	})
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 || entries[0].GetSeq() != seq {
		return nil, status.Errorf(codes.NotFound, "there is no entry %d: the newest is %d", seq, r.Status.GetSize()-1)
	}
	return entries[0], nil
}

// PathEntry returns the entry whose number is in the path.
func (r *Request) PathEntry(content bool) (*lacunav1.Entry, error) {
	e, err := r.Get(r.Seq, content)
	if e.GetDamaged() {
		return nil, status.Errorf(codes.DataLoss,
			"entry %d is damaged or was altered: it fails its check, so nothing that it says is shown. Tell whoever runs this ledger", r.Seq)
	}
	return e, err
}

// PathFact is PathEntry for a page that only a fact has.
func (r *Request) PathFact() (*lacunav1.Entry, error) {
	e, err := r.PathEntry(false)
	if e.GetRecord() != nil {
		return nil, status.Errorf(codes.NotFound, "entry %d is not a fact", e.GetSeq())
	}
	return e, err
}

// Explain returns what keeps a fact, or what has become of a record.
func (r *Request) Explain(seq uint64) (*lacunav1.ExplainEntryResponse, error) {
	return r.Console.ExplainEntry(r.Ctx, &lacunav1.ExplainEntryRequest{Tenant: r.Tenant, Seq: seq, Origin: r.Origin()})
}

// TotalsOf adds up the facts about a person, and reads none of them out.
func (r *Request) TotalsOf(names []string) (*lacunav1.GetPersonResponse, error) {
	return r.Console.GetPerson(r.Ctx, &lacunav1.GetPersonRequest{Tenant: r.Tenant, Subjects: names, TotalsOnly: true})
}

// FirstOfStream returns a fact through which a stream's timeline is reached, or 0 if the stream has none that can be read.
// It reads one entry at a time, since the access log lists each as given.
func (r *Request) FirstOfStream(name string) (uint64, error) {
	req := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: name}, Limit: 1}
	var damage error
	for range PageRows {
		entries, next, err := r.read(req)
		if len(entries) > 0 && !entries[0].GetDamaged() {
			return entries[0].GetSeq(), nil
		}
		if len(entries) > 0 {
			damage = status.Errorf(codes.DataLoss, "entry %d is damaged, and may be of this stream", entries[0].GetSeq())
		}
		if err != nil || next == nil {
			return 0, r.TolerateDamage(cmp.Or(err, damage))
		}
		req.From = next
	}
	return 0, r.TolerateDamage(damage)
}
