package accesslog

import (
	"math"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/state"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// duties says whose log must speak for which time. Only a leader gives anything, and any member may refuse a call.
// The time in which no member is known to have led is that of member 0, a single daemon.
type duties struct {
	// successions has the newest that is known of each era's cluster, by origin.
	successions map[string]succession
	// witnessed has the time before each crash of a member that had been giving, in case its clock differs from its successor's.
	witnessed map[uint64][]span
}

// A succession is who led a cluster until a time.
type succession struct {
	leads []*accesslogv1.Lead
	until int64
}

// isAfter goes by the last lead first, since a leader that was cut off takes a while to notice.
func (s succession) isAfter(other succession) bool {
	if len(other.leads) == 0 {
		return true
	}
	began, otherBegan := s.leads[len(s.leads)-1].GetFrom(), other.leads[len(other.leads)-1].GetFrom()
	return began > otherBegan || began == otherBegan && s.until > other.until
}

func (d *duties) addLeads(lineage state.Lineage, leads []*accesslogv1.Lead, until int64) {
	if len(leads) == 0 {
		return
	}
	origin := lineage.Current().Origin()
	if found := (succession{leads, until}); found.isAfter(d.successions[origin]) {
		d.successions[origin] = found
	}
}

func (d *duties) add(s *accesslogv1.Segment) {
	d.addLeads(lineageOf(s), s.GetLeads(), s.GetTo())
	member := s.GetMember().GetId()
	for _, stated := range s.GetGaps() {
		if slices.ContainsFunc(s.GetRows(), func(r *accesslogv1.Row) bool { return isRead(r) && r.GetFirst() <= stated.GetFrom() }) {
			d.witnessed[member] = append(d.witnessed[member], span{stated.GetFrom(), stated.GetFrom() + int64(time.Second)})
		}
	}
}

// byMember returns when each member may have given anything.
func (d *duties) byMember(born int64) map[uint64][]span {
	all := map[uint64][]span{}
	var led []span
	for _, s := range d.successions {
		for _, lead := range s.leads {
			period := span{lead.GetFrom(), lead.GetTo()}
			if period.to == 0 {
				period.to = s.until
			}
			member := lead.GetMember().GetId()
			all[member] = append(all[member], period)
			led = append(led, period)
		}
	}
	for member, periods := range d.witnessed {
		all[member] = append(all[member], periods...)
	}
	all[0] = holesIn(led, span{born, math.MaxInt64})
	return all
}

// nameOf returns "" for a member that never led.
func (d *duties) nameOf(member uint64) string {
	for _, s := range d.successions {
		for _, lead := range s.leads {
			if lead.GetMember().GetId() == member {
				return lead.GetMember().GetName()
			}
		}
	}
	return ""
}
