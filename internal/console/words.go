package console

import (
	"encoding/hex"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const day = 24 * time.Hour

// words is how templates put things. None returns markup, so everything is escaped.
var words = template.FuncMap{
	"number": number, "count": count, "size": size, "hex": hex.EncodeToString, "sentence": sentence,
	"when": when, "date": date, "who": who, "roles": roles, "period": period,
	"chosen": chosen, "title": title, "summary": summary, "damage": damage,
	"head":   head[uint64],
	"origin": func() string { return "" }, // render replaces it by the ledger's
	"length": func(seqs []uint64) uint64 { return uint64(len(seqs)) },
}

func number(n uint64) string { return humanize.Comma(int64(n)) }

func size(bytes uint64) string { return humanize.IBytes(bytes) }

func count(n uint64, one, many string) string {
	return number(n) + " " + english.PluralWord(int(n), one, many)
}

func capital(text string) string {
	first, width := utf8.DecodeRuneInString(text)
	if width == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[width:]
}

func sentence(text string) string { return capital(strings.TrimSuffix(text, ".")) + "." }

func when(t *timestamppb.Timestamp) string { return t.AsTime().Format("2 Jan 2006, 15:04:05 UTC") }

func date(t *timestamppb.Timestamp) string { return t.AsTime().Format("2 Jan 2006") }

// who names a principal, and says how the daemon knew.
func who(p *entryv1.Principal) string {
	switch p.GetSource() {
	case entryv1.Source_SOURCE_DAEMON:
		return "the ledger itself"
	case entryv1.Source_SOURCE_TOKEN:
		return p.GetName() + " (by token)"
	case entryv1.Source_SOURCE_CERTIFICATE:
		return fmt.Sprintf("%s (by a certificate from %s)", p.GetName(), p.GetIssuer())
	case entryv1.Source_SOURCE_OIDC:
		return fmt.Sprintf("%s (signed in at %s)", p.GetName(), p.GetIssuer())
	default:
		return p.GetName() + " (as stated, not checked)"
	}
}

func roles(all []lacunav1.Role) string {
	var names []string
	for _, role := range all {
		if role == lacunav1.Role_ROLE_ADMIN {
			return role.Name()
		}
		names = append(names, role.Name())
	}
	return strings.Join(names, ", ")
}

// period uses the largest unit that is exact. It has no years, whose length varies.
func period(seconds uint64) string {
	for _, unit := range []struct {
		name    string
		seconds uint64
	}{{"day", 86400}, {"hour", 3600}, {"minute", 60}} {
		if seconds%unit.seconds == 0 {
			return count(seconds/unit.seconds, unit.name, unit.name+"s")
		}
	}
	return count(seconds, "second", "seconds")
}

func chosen(target entryv1.Target) string {
	return map[entryv1.Target]string{
		entryv1.Target_TARGET_FACTS:      "Chosen entries",
		entryv1.Target_TARGET_STREAM:     "A whole stream",
		entryv1.Target_TARGET_SUBJECT:    "Everything about one subject",
		entryv1.Target_TARGET_CONTAINING: "Facts that held a text",
		entryv1.Target_TARGET_BLOB:       "One piece of content",
		entryv1.Target_TARGET_RETENTION:  "Facts past their retention period",
		entryv1.Target_TARGET_REST:       "What an earlier erasure owed",
		entryv1.Target_TARGET_REQUEST:    "The words of a request that no longer waits",
	}[target]
}

func title(e *lacunav1.Entry) string {
	if e.GetRecord() == nil {
		return e.GetType()
	}
	return capital(e.GetKind())
}

// summary says in a line what an entry that is not a fact records.
func summary(record *entryv1.Record) string {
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
		return "The digest of the access log for " + r.AccessDigest.GetDay().AsTime().Format(time.DateOnly)
	case *entryv1.Record_Rejection:
		if r.Rejection.GetExpired() {
			return fmt.Sprintf("Request %d expired", r.Rejection.GetRequest())
		}
		return fmt.Sprintf("Request %d was rejected", r.Rejection.GetRequest())
	}
	return ""
}

// damage names a kind of finding without the word "blob", which means nothing to an officer.
func damage(kind string) string {
	switch chain.Damage(kind) {
	case chain.DamageBlob:
		return "Damaged content"
	case chain.DamageMissingBlob:
		return "Missing content"
	case chain.DamageSecret:
		return "A key survives its erasure"
	default:
		return capital(strings.ReplaceAll(kind, "-", " "))
	}
}
