package agreed

import (
	"slices"

	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// maxLeads bounds the state of a cluster that holds election after election.
const maxLeads = 256

// withLead ends the last lead where the next begins. Like the members, the list is replaced and never changed.
func withLead(leads []*clusterv1.Lead, next *clusterv1.Lead) []*clusterv1.Lead {
	next = proto.CloneOf(next)
	if len(leads) == 0 {
		next.From = 0
		return []*clusterv1.Lead{next}
	}
	last := proto.CloneOf(leads[len(leads)-1])
	if last.GetMember() == next.GetMember() {
		return leads
	}
	next.From = max(next.GetFrom(), last.GetFrom()+1) // their clocks may differ
	last.To = next.GetFrom()
	earlier := append(slices.Clone(leads[:len(leads)-1]), last)
	if len(earlier) >= maxLeads {
		earlier = joinOldest(earlier)
	}
	return append(earlier, next)
}

// joinOldest makes one lead of a member's two oldest. It then stands for the time between them too, which only claims less.
func joinOldest(leads []*clusterv1.Lead) []*clusterv1.Lead {
	first := map[uint64]int{}
	for i, lead := range leads {
		at, seen := first[lead.GetMember()]
		if !seen {
			first[lead.GetMember()] = i
			continue
		}
		joined := proto.CloneOf(leads[at])
		joined.To = lead.GetTo()
		leads[at] = joined
		return slices.Delete(leads, i, i+1)
	}
	return leads
}
