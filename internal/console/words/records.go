package words

import (
	"fmt"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Title is a fact's type, or a record's kind.
func Title(e *lacunav1.Entry) string {
	if e.GetRecord() == nil {
		return e.GetType()
	}
	return capital(strings.ReplaceAll(e.GetKind(), "_", " "))
}

// Rule gives "Keep invoice.sent for 3,650 days", and when the period begins if that is not the recorded time.
func Rule(rule *entryv1.Retention) string {
	text := fmt.Sprintf("Keep %s for %s", rule.GetType(), Period(rule.GetKeepForSeconds()))
	if rule.GetKeepForSeconds() == 0 {
		text = fmt.Sprintf("Erase %s after %s", rule.GetType(), Period(rule.GetEraseAfterSeconds()))
	}
	switch {
	case rule.GetFromType() != "" && rule.GetFromValidFrom():
		return text + ", from when the stream's last " + rule.GetFromType() + " became true"
	case rule.GetFromType() != "":
		return text + ", from the stream's last " + rule.GetFromType()
	case rule.GetFromValidFrom():
		return text + ", from when it became true"
	}
	return text
}

// Summary says in a line what an entry that is not a fact records.
func Summary(record *entryv1.Record) string {
	switch r := record.GetKind().(type) {
	case *entryv1.Record_Opening:
		return "The ledger was opened"
	case *entryv1.Record_Erasure:
		if first := r.Erasure.GetFirst(); first != 0 {
			return fmt.Sprintf("Erasure %d continues", first)
		}
		return "An erasure was ordered"
	case *entryv1.Record_Completion:
		return fmt.Sprintf("Erasure %d was completed", r.Completion.GetErasure())
	case *entryv1.Record_Hold:
		return "A hold was placed"
	case *entryv1.Record_Release:
		return fmt.Sprintf("Hold %d was released", r.Release.GetHold())
	case *entryv1.Record_Retention:
		return fmt.Sprintf("The policy %s got a rule for %s", r.Retention.GetPolicy(), r.Retention.GetType())
	case *entryv1.Record_Upload:
		return "Content was uploaded for a fact to cite"
	case *entryv1.Record_Expiry:
		return "Uploads that no fact cited were removed"
	case *entryv1.Record_Credential:
		return fmt.Sprintf("The token %s was made (%s)", r.Credential.GetName(), strings.Join(r.Credential.GetRoles(), ", "))
	case *entryv1.Record_Revocation:
		return fmt.Sprintf("The token of entry %d was revoked", r.Revocation.GetCredential())
	case *entryv1.Record_Export:
		return "Content was handed out"
	case *entryv1.Record_Store:
		return "A snapshot store came into use"
	case *entryv1.Record_Retirement:
		return "A snapshot store was given up"
	case *entryv1.Record_Snapshot:
		if r.Snapshot.GetForgotten() {
			return "A snapshot was forgotten"
		}
		return "A snapshot was taken"
	case *entryv1.Record_Restoration:
		return "The ledger was restored from a snapshot"
	case *entryv1.Record_Rotation:
		return fmt.Sprintf("The keys were rotated, for the erasures before entry %d", r.Rotation.GetThrough())
	case *entryv1.Record_Upgrade:
		return "The ledger went on in a newer format"
	case *entryv1.Record_Extension:
		return fmt.Sprintf("Hold %d was extended to more names", r.Extension.GetHold())
	case *entryv1.Record_Consumer:
		if r.Consumer.GetAmends() != 0 {
			return fmt.Sprintf("Consumer %d was rewound, or follows one more name", r.Consumer.GetAmends())
		}
		return "The consumer " + r.Consumer.GetName() + " was created"
	case *entryv1.Record_Confirmation:
		return fmt.Sprintf("Consumer %d said that it has forgotten what it was told to", r.Confirmation.GetConsumer())
	case *entryv1.Record_Dismissal:
		return fmt.Sprintf("Consumer %d was removed", r.Dismissal.GetConsumer())
	case *entryv1.Record_Repeal:
		return fmt.Sprintf("Retention rule %d was removed", r.Repeal.GetRule())
	case *entryv1.Record_Request:
		return "Approval was asked for"
	case *entryv1.Record_AccessDigest:
		return "The digest of the access log for " + Date(r.AccessDigest.GetDay())
	case *entryv1.Record_Rejection:
		if r.Rejection.GetExpired() {
			return fmt.Sprintf("Request %d expired", r.Rejection.GetRequest())
		}
		return fmt.Sprintf("Request %d was rejected", r.Rejection.GetRequest())
	}
	return ""
}

// A Detail is one line about a record. It has a text, or the entries that it points to.
type Detail struct {
	Label, Text string
	Entries     []uint64
}

type details []Detail

func (d *details) text(label, text string) {
	if text != "" {
		*d = append(*d, Detail{Label: label, Text: text})
	}
}

func (d *details) entry(label string, seq uint64) {
	if seq != 0 {
		d.entries(label, []uint64{seq})
	}
}

func (d *details) entries(label string, seqs []uint64) {
	if len(seqs) > 0 {
		*d = append(*d, Detail{Label: label, Entries: seqs})
	}
}

func (d *details) approval(a *entryv1.Approval) {
	if a != nil {
		d.text("Approved by", Who(a.GetBy()))
		d.entry("Request", a.GetRequest())
	}
}

func (d *details) rule(rule *entryv1.Retention) {
	if rule != nil {
		d.text("Rule", Rule(rule))
		d.text("Policy", rule.GetPolicy())
		d.approval(rule.GetApproval())
	}
}

func (d *details) erasure(e *entryv1.Erasure) {
	var whole, partly, reasons, keepers []uint64
	for _, erased := range e.GetEntries() {
		switch {
		case erased.GetRecord():
			reasons = append(reasons, erased.GetSeq())
		case erased.GetPartly():
			partly = append(partly, erased.GetSeq())
		default:
			whole = append(whole, erased.GetSeq())
		}
	}
	for _, kept := range e.GetWithheld() {
		keepers = append(keepers, kept.GetBy())
	}
	d.text("Asked for", Chosen(e.GetTarget()))
	d.text("Policy", e.GetPolicy())
	d.entries("Facts", whole)
	d.entries("Part of facts", partly)
	d.entries("Reasons of", reasons)
	d.entries("Held back by", keepers)
	d.text("Left owed", Some(uint64(len(e.GetOwed())), "fact or name", "facts or names"))
	d.approval(e.GetApproval())
}

// Details says in words what a record holds beside its summary.
func Details(record *entryv1.Record) []Detail {
	var d details
	switch r := record.GetKind().(type) {
	case *entryv1.Record_Opening:
		d.text("Ledger key", r.Opening.GetKey())
	case *entryv1.Record_Erasure:
		d.erasure(r.Erasure)
	case *entryv1.Record_Completion:
		d.text("Removed from", Stores(r.Completion.GetStores()))
		d.text("May remain in", Series(r.Completion.GetRetired()...))
		for _, consumer := range r.Completion.GetConsumers() {
			d.text("To be confirmed by", consumer.GetName())
		}
	case *entryv1.Record_Hold:
		d.entries("Facts", r.Hold.GetFacts())
		d.text("Streams", Series(append([]string{r.Hold.GetStream()}, r.Hold.GetStreams()...)...))
		d.text("On", Some(uint64(len(chain.HeldNames(record))), "name of a person or stream", "names of people or streams"))
	case *entryv1.Record_Extension:
		d.entry("Hold", r.Extension.GetHold())
	case *entryv1.Record_Release:
		d.entry("Hold", r.Release.GetHold())
		d.approval(r.Release.GetApproval())
	case *entryv1.Record_Retention:
		d.rule(r.Retention)
	case *entryv1.Record_Repeal:
		d.entry("Rule", r.Repeal.GetRule())
		d.approval(r.Repeal.GetApproval())
	case *entryv1.Record_Request:
		d.text("Asks for", Asked(r.Request))
		d.entry("Hold", r.Request.GetRelease().GetHold())
		d.entry("Rule", r.Request.GetRepeal().GetRule())
		d.rule(r.Request.GetRetention())
		d.text("Expires", When(r.Request.GetExpiresAt()))
	case *entryv1.Record_Rejection:
		d.entry("Request", r.Rejection.GetRequest())
	case *entryv1.Record_Upload:
		d.text("Waits until", When(r.Upload.GetExpiresAt()))
	case *entryv1.Record_Expiry:
		d.text("Removed", Count(uint64(len(r.Expiry.GetBlobs())), "upload", "uploads"))
	case *entryv1.Record_Credential:
		if expires := r.Credential.GetExpiresAt(); expires != nil {
			d.text("Expires", When(expires))
		}
	case *entryv1.Record_Revocation:
		d.entry("Token", r.Revocation.GetCredential())
	case *entryv1.Record_Export:
		d.text("What", exported(r.Export))
		d.entry("Fact", r.Export.GetDisclosed())
	case *entryv1.Record_Store:
		d.text("Keys go to", r.Store.GetKeys())
		d.text("Data goes to", r.Store.GetData())
	case *entryv1.Record_Retirement:
		d.entry("Store", r.Retirement.GetStore())
	case *entryv1.Record_Snapshot:
		d.text("Snapshot", r.Snapshot.GetId())
		d.text("Holds", Some(r.Snapshot.GetSize(), "entry", "entries"))
		d.entry("Store", r.Snapshot.GetStore())
	case *entryv1.Record_Restoration:
		d.text("New ledger key", r.Restoration.GetKey())
	case *entryv1.Record_Rotation:
		d.text("Root key", map[bool]string{true: "Kept apart from the ledger's files", false: "Kept with the ledger's files"}[r.Rotation.GetOutside()])
	case *entryv1.Record_Consumer:
		d.entry("Consumer", r.Consumer.GetAmends())
		d.text("Receives", Follows(r.Consumer.GetFilter()))
	case *entryv1.Record_Confirmation:
		d.entry("Consumer", r.Confirmation.GetConsumer())
		d.entries("Erasures", r.Confirmation.GetErasures())
	case *entryv1.Record_Dismissal:
		d.entry("Consumer", r.Dismissal.GetConsumer())
	case *entryv1.Record_AccessDigest:
		d.text("Log kept until", Date(r.AccessDigest.GetExpiresAt()))
	}
	return d
}

// Stores names the places that an erasure removed keys from.
func Stores(stores []string) string {
	var names []string
	for _, store := range stores {
		switch {
		case store == "ledger":
			names = append(names, "This ledger")
		case strings.HasPrefix(store, "member "):
			names = append(names, "the server "+strings.TrimPrefix(store, "member "))
		default:
			names = append(names, "the backups at "+store)
		}
	}
	return Series(names...)
}

// Asked says what a request for approval is for.
func Asked(r *entryv1.Request) string {
	switch {
	case r.GetRelease() != nil:
		return "The release of a hold"
	case r.GetRetention() != nil:
		return "A weaker retention rule"
	case r.GetRepeal() != nil:
		return "The removal of a retention rule"
	}
	return "An erasure"
}

func exported(e *entryv1.Export) string {
	switch {
	case e.GetDisclosed() != 0:
		return "A proof with the content of one fact"
	case e.GetSubject() != 0:
		return "A copy of the facts about one person"
	}
	return "A copy of the facts of one stream"
}

// Follows says which facts a consumer gets.
func Follows(f *entryv1.ConsumerFilter) string {
	var limits []string
	limit := func(applies bool, text string) {
		if applies {
			limits = append(limits, text)
		}
	}
	limit(len(f.GetTypes()) > 0, "of the type "+strings.Join(f.GetTypes(), " or "))
	limit(f.GetBySubject(), "about one person")
	limit(f.GetByStream(), "of one stream")
	limit(f.GetDerivedFrom() != 0, fmt.Sprint("derived from fact ", f.GetDerivedFrom()))
	limit(f.GetValidFrom() != nil || f.GetValidTo() != nil || f.GetRecordedFrom() != nil || f.GetRecordedTo() != nil, "within a period")
	if len(limits) == 0 {
		return "Every fact"
	}
	return "Facts " + strings.Join(limits, ", ")
}
