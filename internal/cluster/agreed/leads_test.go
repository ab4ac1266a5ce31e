package agreed

import (
	"math/rand/v2"
	"slices"
	"testing"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

func TestTheLeadsStayFewAndNeverLoseATimeInWhichAMemberLed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var leads []*clusterv1.Lead
	var leaders []uint64
	for at := range int64(3 * maxLeads) {
		member := 1 + random.Uint64N(3)
		leaders = append(leaders, member)
		leads = withLead(leads, &clusterv1.Lead{Member: member, From: at})
	}
	if len(leads) > maxLeads {
		t.Errorf("there are %d leads", len(leads))
	}
	for at, member := range leaders {
		covers := func(l *clusterv1.Lead) bool {
			return l.GetMember() == member && l.GetFrom() <= int64(at) && (l.GetTo() == 0 || int64(at) < l.GetTo())
		}
		if !slices.ContainsFunc(leads, covers) {
			t.Fatalf("no lead says that member %d led at %d", member, at)
		}
	}
}
