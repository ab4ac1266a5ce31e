// Package given finds the content and the names of people that a response holds, for the
// access log. It goes by the types of messages, wherever they are nested, and knows no method.
package given

import (
	"cmp"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Finder gathers what is given to one caller.
type Finder struct {
	State *state.State
	// Request is the first of the call.
	Request any

	accesslog.Given
	// IsRead is false if nothing but a plan, a hold or the like shows names. Those never wait for the log.
	IsRead bool
	// Err says that something is given which could not be told.
	Err error
}

// A carrier is a type of message that holds content or names in its own fields.
type carrier func(*Finder, proto.Message)

func carrierOf[M proto.Message](add func(*Finder, M)) (protoreflect.FullName, carrier) {
	var none M
	return none.ProtoReflect().Descriptor().FullName(), func(f *Finder, m proto.Message) { add(f, m.(M)) }
}

var carriers = sync.OnceValue(func() map[protoreflect.FullName]carrier {
	all := map[protoreflect.FullName]carrier{}
	list := func(name protoreflect.FullName, add carrier) { all[name] = add }
	list(carrierOf((*Finder).AddEntry))
	list(carrierOf((*Finder).addDownload))
	list(carrierOf((*Finder).addDisclosure))
	list(carrierOf((*Finder).addHold))
	list(carrierOf((*Finder).addRequest))
	list(carrierOf(func(f *Finder, t *lacunav1.Total) { f.addName(t.GetName(), t.GetNumber()) }))
	list(carrierOf(func(f *Finder, e *lacunav1.Erasure) { f.addReason(e.GetReason(), e.GetSeq()) }))
	list(carrierOf(func(f *Finder, r *lacunav1.RetentionRule) { f.addReason(r.GetReason(), r.GetSeq()) }))
	list(carrierOf(func(f *Finder, d *lacunav1.Decision) { f.addReason(d.GetReason(), d.GetSeq()) }))
	list(carrierOf(func(f *Finder, r *lacunav1.FindPeopleResponse) { f.IsRead = f.IsRead || len(r.GetPeople()) > 0 }))
	list(carrierOf(func(f *Finder, r *lacunav1.GetPersonResponse) { f.IsRead = f.IsRead || len(r.GetOtherSpellings()) > 0 }))
	list(carrierOf(func(f *Finder, r *lacunav1.ReadResponse) { f.addRead(r.GetOtherSpellings()) }))
	list(carrierOf(func(f *Finder, r *lacunav1.ExportFactsResponse) { f.addRead(r.GetOtherSpellings()) }))
	list(carrierOf(func(f *Finder, r *lacunav1.ListAccessesResponse) { f.addTexts(r.GetOtherSpellings()) }))
	return all
})

// A route is how to search one type of message.
type route struct {
	add carrier
	// fields are those in which a carrier can be.
	fields []protoreflect.FieldDescriptor
}

var routes sync.Map // by the type's name

func routeOf(message protoreflect.MessageDescriptor) *route {
	if known, ok := routes.Load(message.FullName()); ok {
		return known.(*route)
	}
	r := &route{add: carriers()[message.FullName()]}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.Message() != nil && leadsToCarrier(field.Message(), nil) {
			r.fields = append(r.fields, field)
		}
	}
	routes.Store(message.FullName(), r)
	return r
}

func leadsToCarrier(message protoreflect.MessageDescriptor, within []protoreflect.FullName) bool {
	if carriers()[message.FullName()] != nil {
		return true
	}
	if slices.Contains(within, message.FullName()) {
		return false
	}
	for i := range message.Fields().Len() {
		inner := message.Fields().Get(i).Message()
		if inner != nil && leadsToCarrier(inner, append(within, message.FullName())) {
			return true
		}
	}
	return false
}

// CanBeIn reports whether Search can find anything in a type of message.
func CanBeIn(message protoreflect.MessageDescriptor) bool { return leadsToCarrier(message, nil) }

// Search adds all that a message holds.
func (f *Finder) Search(m proto.Message) {
	if e, isEntry := m.(*lacunav1.Entry); isEntry {
		f.AddEntry(e) // nearly every message is one
		return
	}
	reflected := m.ProtoReflect()
	r := routeOf(reflected.Descriptor())
	if r.add != nil {
		r.add(f, m)
	}
	for _, field := range r.fields {
		if reflected.Has(field) {
			f.searchField(field, reflected.Get(field))
		}
	}
}

func (f *Finder) searchField(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch {
	case field.IsList():
		list := value.List()
		for i := range list.Len() {
			f.Search(list.Get(i).Message().Interface())
		}
	case field.IsMap():
		value.Map().Range(func(_ protoreflect.MapKey, inner protoreflect.Value) bool {
			f.Search(inner.Message().Interface())
			return true
		})
	default:
		f.Search(value.Message().Interface())
	}
}

// AddEntry counts a fact of which any content, salt or person's name is there. The name of a stream alone does not count. e may be nil.
func (f *Finder) AddEntry(e *lacunav1.Entry) {
	isOpen := func(c *lacunav1.Content) bool { return len(c.GetSalt()) > 0 || c.GetData() != nil }
	isShown := func(n *lacunav1.Name) bool { return n.GetName() != "" }
	hasContent := isOpen(e.GetPayload()) || isOpen(e.GetView()) || isOpen(e.GetProjection()) || isOpen(e.GetSignature())
	if hasContent || e.GetRemainder().GetData() != nil || isShown(e.GetActor()) || slices.ContainsFunc(e.GetSubjects(), isShown) {
		f.addFact(e.GetSeq())
	}
}

func (f *Finder) addFact(seq uint64) {
	f.Facts = append(f.Facts, seq)
	f.IsRead = true
}

// addDownload counts a download at its first message, which alone has the salt.
func (f *Finder) addDownload(r *lacunav1.DownloadResponse) {
	if len(r.GetSalt()) == 0 {
		return
	}
	past := f.State.Past()
	ref, owner, found := past.Claimed(chain.Claim(f.Request.(*lacunav1.DownloadRequest).GetClaim()))
	switch {
	case !found:
		f.Err = cmp.Or(past.Err(), fault.ErrNotFound)
	case owner.IsFact() && ref.Sharing == chain.Own:
		f.addFact(uint64(owner.Seq))
	default:
		f.Blobs = append(f.Blobs, uint64(ref.Number))
		f.IsRead = true
	}
}

func (f *Finder) addDisclosure(*lacunav1.DiscloseResponse) {
	f.addFact(f.Request.(*lacunav1.DiscloseRequest).GetSeq())
}

func (f *Finder) addHold(h *lacunav1.Hold) {
	f.addName(h.GetSubject().GetName(), h.GetSubject().GetNumber())
	for _, subject := range h.GetSubjects() {
		f.addName(subject.GetName(), subject.GetNumber())
	}
	f.addReason(h.GetReason(), h.GetSeq())
}

// addRequest counts the sealed words of a request as its reason, since they may hold a text to erase.
func (f *Finder) addRequest(r *lacunav1.WaitingRequest) {
	if r.GetReason().GetText() != "" || r.GetErasure() != nil {
		f.Reasons = append(f.Reasons, r.GetSeq())
	}
	f.addTexts(lacunav1.OneAndMore(r.GetErasure().GetSubject(), r.GetErasure().GetSubjects()))
}

// addName passes over a total by type, which has no number.
func (f *Finder) addName(text string, number uint64) {
	if text != "" && number != 0 {
		f.Names = append(f.Names, number)
	}
}

func (f *Finder) addReason(reason *lacunav1.Reason, seq uint64) {
	if reason.GetText() != "" {
		f.Reasons = append(f.Reasons, seq)
	}
}

// addTexts counts names that are given without their numbers.
func (f *Finder) addTexts(names []string) {
	for _, name := range names {
		for _, ref := range f.State.FindName(name).Blobs {
			f.Names = append(f.Names, uint64(ref.Number))
		}
	}
}

// addRead is addTexts for the answer to a read.
func (f *Finder) addRead(names []string) {
	f.addTexts(names)
	f.IsRead = f.IsRead || len(names) > 0
}
