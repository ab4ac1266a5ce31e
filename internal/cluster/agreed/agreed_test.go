package agreed_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// state has a tenant whose slots from 256 to 768 are on lease, and cited up to 300.
func state() *clusterv1.State {
	return &clusterv1.State{
		Term:    3,
		Members: []*clusterv1.Member{{Id: 1, Name: "a", Voter: true}, {Id: 2, Name: "b"}},
		Removed: []*clusterv1.Member{{Id: 3, Name: "c"}},
		Tenants: map[string]*clusterv1.Tenant{"t": {Name: "t", Size: 10, Last: []byte("ninth"), Closed: 256, Cited: 300, Leased: 768}},
	}
}

func group(first uint64, parent string, firstBlob, endBlob uint64) *clusterv1.Command {
	g := &clusterv1.Group{First: first, Next: first + 1, Parent: []byte(parent), Last: []byte("next"), FirstBlob: firstBlob, EndBlob: endBlob}
	return &clusterv1.Command{Tenant: "t", Kind: &clusterv1.Command_Group{Group: g}}
}

func lease(first, end uint64) *clusterv1.Command {
	return &clusterv1.Command{Tenant: "t", Kind: &clusterv1.Command_Lease{Lease: &clusterv1.Lease{First: first, End: end}}}
}

func member(id uint64, name string, voter bool) *clusterv1.Command {
	return &clusterv1.Command{Kind: &clusterv1.Command_Member{Member: &clusterv1.Member{Id: id, Name: name, Voter: voter}}}
}

func removal(id uint64) *clusterv1.Command {
	return &clusterv1.Command{Kind: &clusterv1.Command_Removal{Removal: &clusterv1.Member{Id: id}}}
}

func creation(name string) *clusterv1.Command {
	return &clusterv1.Command{Tenant: name, Kind: &clusterv1.Command_Creation{Creation: &clusterv1.Tenant{Name: name}}}
}

func TestACommandThatFitsIsTakenOnce(t *testing.T) {
	for name, c := range map[string]*clusterv1.Command{
		"a group":               group(10, "ninth", 256, 768),
		"a group with no blobs": group(10, "ninth", 0, 0),
		"a learner":             member(4, "c", false),
		"a removal":             removal(2),
		"a tenant":              creation("u"),
	} {
		s := state()
		if err := agreed.Apply(s, c); err != nil || proto.Equal(s, state()) {
			t.Errorf("%s gives %v and %v", name, err, s)
		}
		if err := agreed.Apply(s, c); !errors.Is(err, agreed.ErrRejected) {
			t.Errorf("%s, again, gives %v", name, err)
		}
	}
}

func TestACommandThatDoesNotFitChangesNothing(t *testing.T) {
	for name, c := range map[string]*clusterv1.Command{
		"a group after a gap":           group(11, "ninth", 0, 0),
		"a group of another history":    group(10, "other", 0, 0),
		"a blob of a closed lease":      group(10, "ninth", 255, 301),
		"a blob beyond the leases":      group(10, "ninth", 700, 769),
		"a lease after a gap":           lease(1024, 2048),
		"a lease that overlaps":         lease(512, 1024),
		"a lease that has sealed":       lease(256, 768),
		"an unknown tenant":             {Tenant: "u", Kind: new(clusterv1.Command_Positions)},
		"a member that votes at once":   member(4, "d", true),
		"a member with another's name":  member(4, "b", true),
		"a folder that was removed":     member(3, "d", false),
		"the removal of the last voter": removal(1),
	} {
		s := state()
		if err := agreed.Apply(s, c); !errors.Is(err, agreed.ErrRejected) || !proto.Equal(s, state()) {
			t.Errorf("%s gives %v and %v", name, err, s)
		}
	}
}

func TestANewTermClosesEveryLease(t *testing.T) {
	s := state()
	if agreed.EnterTerm(s, 3) || agreed.Apply(s, lease(768, 1024)) != nil || agreed.Apply(s, lease(768, 1024)) != nil {
		t.Fatalf("within a term, the last lease is not granted again: %v", s)
	}
	if !agreed.EnterTerm(s, 4) {
		t.Fatal("no term has begun")
	}
	for _, c := range []*clusterv1.Command{lease(768, 1024), group(10, "ninth", 1023, 1024)} {
		if err := agreed.Apply(s, c); !errors.Is(err, agreed.ErrRejected) {
			t.Errorf("%v gives %v", c, err)
		}
	}
	if err := errors.Join(agreed.Apply(s, lease(1024, 1280)), agreed.Apply(s, group(10, "ninth", 1024, 1025))); err != nil {
		t.Error(err)
	}
}

func TestACommandIsDecodedWholeOrNotAtAll(t *testing.T) {
	want := group(10, "ninth", 256, 300)
	encoded := agreed.Encode(want, 0)
	got, body, err := agreed.DecodeAliased(slices.Concat(encoded, []byte("body")))
	if err != nil || !proto.Equal(got, want) || !bytes.Equal(body, []byte("body")) {
		t.Errorf("got %v, %q, %v", got, body, err)
	}
	for size := range encoded {
		if _, _, err := agreed.DecodeAliased(encoded[:size]); err == nil {
			t.Errorf("%d of %d bytes decode", size, len(encoded))
		}
	}
	if _, _, err := agreed.DecodeAliased(agreed.Encode(&clusterv1.Command{Tenant: "t"}, 0)); err == nil {
		t.Error("a command of an unknown kind decodes")
	}
}
