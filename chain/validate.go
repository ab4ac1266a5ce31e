package chain

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// FieldError reports a value that no entry may hold. It never repeats the value.
type FieldError struct {
	Field, Problem string
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

// OverLimit returns the [FieldError] of a field that has n of some unit, which is too many.
func OverLimit[N int | int64](field string, n, limit N, unit string) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf("has %d %s, and the limit is %d", n, unit, limit)}
}

// Validate checks what can be told from e alone: required fields, limits and order.
func (e *Entry) Validate() error {
	var v validator
	v.principal("principal", e.Principal)
	if e.IsFact() {
		v.fact(&e.Fact)
		v.factBlobs(&e.Fact)
	} else {
		v.record(e.Record)
	}
	v.check(e.Format != 1 || !needsFormat2(e), "format", "is 1, and the entry has a field of format 2")
	return v.err
}

// Validate checks that p can stand in an entry.
func (p Principal) Validate() error {
	var v validator
	v.principal("principal", p)
	return v.err
}

// ValidateNew checks the fields that a submitter chooses, with the stream as text. Beyond the
// format's limits it refuses e-mail addresses where nobody could erase them.
func (f *Fact) ValidateNew() error {
	var v validator
	v.required("stream", f.Stream)
	v.refuseAddresses = true
	v.fact(f)
	return v.err
}

// ValidateText checks a short text that must be there, such as a name.
func ValidateText(field, s string) error {
	var v validator
	v.required(field, s)
	return v.err
}

// ValidatePermanent is ValidateText for a text that goes into an entry, where
// an e-mail address is refused too.
func ValidatePermanent(field, s string) error {
	v := validator{refuseAddresses: true}
	v.required(field, s)
	return v.err
}

// A validator keeps the first problem that it meets.
type validator struct {
	refuseAddresses bool
	err             error
}

func (v *validator) check(ok bool, field, problem string) {
	if !ok && v.err == nil {
		v.err = &FieldError{field, problem}
	}
}

func (v *validator) limit(field string, n, most int, unit string) {
	if n > most && v.err == nil {
		v.err = OverLimit(field, n, most, unit)
	}
}

func (v *validator) required(field, s string) {
	v.check(s != "", field, "is required")
	v.text(field, s)
}

// The last label is letters only, so "engine@1.4.2" is not an address.
var address = regexp.MustCompile(`[\pL\pN_+-]@([\pL\pN-]+\.)+\pL{2,}`)

// These end the names of files and units, as in "logo@2x.png", and none is a top-level domain.
var extension = regexp.MustCompile(`(?i)\.(png|jpe?g|gif|svg|webp|avif|pdf|txt|csv|jsonl?|xml|ya?ml|html|css|js|tar|t?gz|whl|jar|service|socket|timer)\b`)

// holdsAddress still finds the address in "ada@example.org.pdf".
func holdsAddress(s string) bool {
	return strings.IndexByte(s, '@') >= 0 && address.MatchString(extension.ReplaceAllString(s, ".0"))
}

func (v *validator) text(field, s string) {
	v.limit(field, len(s), MaxTextSize, "bytes")
	if v.err != nil {
		return
	}
	if !printableASCII(s) {
		v.check(utf8.ValidString(s), field, "is not valid UTF-8")
		v.check(!strings.ContainsFunc(s, unicode.IsControl), field, "holds a control character")
	}
	if v.refuseAddresses {
		v.check(!holdsAddress(s), field, "holds an e-mail address, but this field is permanent and "+
			"can never be erased; give the address as a subject or actor, or in the payload")
	}
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i]-' ' >= 0x7f-' ' {
			return false
		}
	}
	return true
}

func (v *validator) time(field string, t *time.Time) {
	if t != nil {
		year := t.UTC().Year()
		v.check(year >= 1 && year <= 9999, field, "is outside the years 1 to 9999")
	}
}

func (v *validator) principal(field string, p Principal) {
	v.required(field, p.Name)
	v.text(field, p.Issuer)
	v.check(p.Source > 0 && p.Source <= entryv1.Source_SOURCE_STATED, field, "has no known source")
}

func (v *validator) fact(f *Fact) {
	v.required("type", f.Type)
	v.required("id", f.ID)
	v.text("media_type", f.MediaType)
	v.text("engine_commit", f.EngineCommit)
	v.time("valid_from", f.ValidFrom)
	v.time("valid_to", f.ValidTo)
	if f.ValidFrom != nil && f.ValidTo != nil {
		v.check(f.ValidTo.After(*f.ValidFrom), "valid_to", "is not after valid_from")
	}
	v.limit("derived_from", len(f.DerivedFrom), MaxLinks, "links")
	for i, seq := range f.DerivedFrom {
		v.check(i == 0 || f.DerivedFrom[i-1] < seq, "derived_from", "is not ascending")
	}
	v.limit("labels", len(f.Labels), MaxLabels, "pairs")
	for i, label := range f.Labels {
		v.check(label.Key != "", "labels", "has an empty key")
		v.text("labels", label.Key)
		v.text("labels", label.Value)
		v.check(i == 0 || f.Labels[i-1].Key < label.Key, "labels", "are not ascending by key")
	}
	v.limit("subjects", len(f.Subjects), MaxSubjects, "names")
}

func (v *validator) factBlobs(f *Fact) {
	v.one("stream", f.Stream != "", !f.StreamName.IsZero())
	v.text("stream", f.Stream)
	v.plain("stream_name", &f.StreamName, SharedStream)
	v.check(!f.Payload.IsZero(), "payload", "is required")
	v.content("payload", &f.Payload)
	v.content("view", &f.View)
	v.content("projection", &f.Projection)
	for i := range f.Subjects {
		v.plain("subjects", &f.Subjects[i], SharedName)
	}
	v.plain("actor", &f.Actor, SharedName)
	v.plain("signature", &f.Signature, Own)
	for i := range f.Parts {
		part := &f.Parts[i]
		v.plain("payload", &f.Payload, Own)
		v.plain("parts", &part.Blob, Own)
		v.check(part.Subject >= 0 && part.Subject < len(f.Subjects), "parts", "has one of no subject")
		v.check(i == 0 || f.Parts[i-1].Subject < part.Subject, "parts", "are not ascending by subject")
	}
	if f.HasParts() {
		v.check(!reusesNumber(f), "parts", "come with two blobs that have one number")
	}
}

// reusesNumber reports whether a fact cites a number twice, unless as one shared blob. An
// erasure could then take the remainder, or another's part, under the name of something else.
func reusesNumber(f *Fact) bool {
	var room [12]BlobRef
	refs := append(room[:0], f.Payload, f.View, f.Projection, f.Actor, f.Signature, f.StreamName)
	refs = append(refs, f.Subjects...)
	for _, part := range f.Parts {
		refs = append(refs, part.Blob)
	}
	for i := range refs {
		ref := &refs[i]
		for j := 0; j < i && !ref.IsZero(); j++ {
			if refs[j].Number == ref.Number && (ref.Sharing == Own || refs[j] != *ref) {
				return true
			}
		}
	}
	return false
}

func (v *validator) content(field string, r *BlobRef) {
	v.check(r.Sharing == Own || r.Sharing == SharedContent && !r.DigestOnly, field, "is the wrong kind of blob")
}

func (v *validator) plain(field string, r *BlobRef, sharing Sharing) {
	v.check(r.IsZero() || r.Sharing == sharing && !r.DigestOnly, field, "is the wrong kind of blob")
}
