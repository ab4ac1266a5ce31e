// Package deletionledger keeps a tenant's record of removals for an authority:
// JSON Lines outside the data and its backups, one segment a UTC day, which expire.
//
// The daemon only appends to it. No call serves it, and only a restore from a member's folder decides anything by it.
package deletionledger

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Version is the format of the lines that this package writes and reads.
const Version = 1

// Event is what a line tells of.
type Event string

// The events.
const (
	// Segment is the first line of each segment.
	Segment Event = "segment"
	// Began follows it in the first segment.
	Began   Event = "began"
	Removed Event = "removed"
	Expired Event = "expired"
	// Origin says that the origin has changed within a segment.
	Origin Event = "origin"
	// Members says which members of a cluster may write removals.
	Members Event = "members"
)

// Removal is one thing that was removed. Exactly one field is set.
type Removal struct {
	// Fact is a fact that went whole.
	Fact chain.Seq `json:"fact,omitempty"`
	// Part is a fact that was partly erased, and keeps its remainder.
	Part chain.Seq `json:"part,omitempty"`
	// Name is that of a subject or an actor, and Stream that of a stream.
	Name   chain.BlobNumber `json:"name,omitempty"`
	Stream chain.BlobNumber `json:"stream,omitempty"`
	// Blob is content that an erasure named, while the facts that cite it stay.
	Blob chain.BlobNumber `json:"blob,omitempty"`
	// Record is an erasure or a hold whose free text was removed.
	Record chain.Seq `json:"record,omitempty"`
}

// Line is one line of a segment. It has no field for content, a reason, a request or a hash.
type Line struct {
	Version int `json:"version"`
	// Position is the line's number in its segment, from 1.
	Position int       `json:"position"`
	Event    Event     `json:"event"`
	Time     time.Time `json:"time"`
	// Origin is the chain's when the line was written. Release 0.1 wrote none.
	Origin string `json:"origin,omitempty"`

	Removal
	DecidedBy string `json:"decided_by,omitempty"`
	Source    string `json:"source,omitempty"`
	Issuer    string `json:"issuer,omitempty"`

	Tenant    string `json:"tenant,omitempty"`
	Retention string `json:"retention,omitempty"`
	// Eras are in each line that begins a segment or changes the origin.
	Eras History `json:"eras,omitempty"`
	// Previous is the segment before this one, and PreviousLines how many lines it had.
	Previous      string `json:"previous,omitempty"`
	PreviousLines int    `json:"previous_lines,omitempty"`
	// Members are the ids of those that vote.
	Members []string `json:"members,omitempty"`
	// Dropped is the segment that expired.
	Dropped string `json:"dropped,omitempty"`

	Statement string `json:"statement"`
}

var sources = map[entryv1.Source]string{
	entryv1.Source_SOURCE_DAEMON:      "the daemon itself",
	entryv1.Source_SOURCE_TOKEN:       "a revocable token",
	entryv1.Source_SOURCE_CERTIFICATE: "a certificate",
	entryv1.Source_SOURCE_OIDC:        "an OIDC issuer",
	entryv1.Source_SOURCE_STATED:      "merely stated by the caller",
}

// SourceOf says in words where an identity came from.
func SourceOf(p chain.Principal) string { return sources[p.Source] }

// FactSeq returns the fact that was wholly or partly removed, or 0.
func (r Removal) FactSeq() chain.Seq { return cmp.Or(r.Fact, r.Part) }

func (r Removal) String() string {
	switch {
	case r.Fact != 0:
		return fmt.Sprintf("fact %d", r.Fact)
	case r.Part != 0:
		return fmt.Sprintf("part of fact %d", r.Part)
	case r.Stream != 0:
		return fmt.Sprintf("stream name %d", r.Stream)
	case r.Name != 0:
		return fmt.Sprintf("name %d", r.Name)
	case r.Blob != 0:
		return fmt.Sprintf("blob %d", r.Blob)
	}
	return fmt.Sprintf("the free text of entry %d", r.Record)
}

// Storage is what the configuration says of the storage. Nothing probes it.
type Storage struct {
	RefusesChanges bool
	// Period is for how long, or 0 if that was not said.
	Period time.Duration
}

func (s *Storage) statement() string {
	switch {
	case s == nil:
		return "the daemon was not told whether this storage refuses changes"
	case !s.RefusesChanges:
		return "the configuration says that this storage does not refuse changes"
	case s.Period == 0:
		return "the configuration says that this storage refuses changes, and not for how long; the daemon did not check"
	}
	return fmt.Sprintf("the configuration says that this storage refuses changes for %s; the daemon did not check", period(s.Period))
}

const day = 24 * time.Hour

func period(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

func parsePeriod(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.Atoi(days)
		return time.Duration(n) * day, err
	}
	return time.ParseDuration(text)
}
