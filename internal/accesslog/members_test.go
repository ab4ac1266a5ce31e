package accesslog

import (
	"testing"

	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// behind is the cluster of a member that has not heard yet who leads after it.
type behind struct{}

func (behind) Peers() []Peer   { return nil }
func (behind) LedUntil() int64 { return 0 }

// A snapshot and a removal keep only a member's segments, so those must reach to the cut, whatever the member knows by then.
func TestAMembersSegmentsReachToACut(t *testing.T) {
	self := &accesslogv1.Member{Id: 1, Name: "a"}
	lead := func(r *rig) { r.Lead([]*accesslogv1.Lead{{Member: self}}) }
	resign := func(r *rig) { r.Lead(nil) }
	read := func(r *rig) { r.must(r.read(service, 1)) }
	cut := func(r *rig) { r.must(r.Cut()) }
	restart := func(r *rig) {
		r.must(r.Close())
		r.open()
	}
	for name, history := range map[string][]func(*rig){
		"it has done nothing":            {},
		"it leads":                       {lead},
		"it has led, and given nothing":  {lead, resign},
		"it has led, and given a fact":   {lead, read, resign},
		"it has led on after a cut":      {lead, read, cut, resign},
		"it has led, and was then ended": {lead, resign, restart},
	} {
		r := newRig(t)
		r.options.Membership = Membership{Member: self, Cluster: behind{}}
		r.open()
		for _, step := range history {
			step(r)
		}
		asked := r.time().UnixNano()
		var covered []span
		for _, listed := range sure(r.Listing(t.Context(), true)).GetSegments() {
			segment := sure(readSegment(t.Context(), r.files, listed))
			covered = append(covered, span{segment.GetFrom(), segment.GetTo()})
		}
		if holes := holesIn(covered, span{born.UnixNano(), asked}); len(holes) > 0 {
			t.Errorf("%s: no segment covers %v", name, holes)
		}
	}
}
