package web

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/console/words"
	"github.com/lacuna-ledger/lacuna/internal/names"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// NearNames returns the names that are like those of a person, and are none of them.
func (r *Request) NearNames(own []string) ([]*lacunav1.Total, error) {
	found, err := r.Console.FindPeople(r.Ctx, &lacunav1.FindPeopleRequest{Tenant: r.Tenant, Texts: own})
	return slices.DeleteFunc(found.GetPeople(), (*lacunav1.Total).GetSubject), err
}

// LeftOut are the names that may be a person's too, and that a copy, a hold or an erasure of hers does not cover.
type LeftOut struct {
	// Names are the closest that have retained facts, and More says that there are others.
	Names []*lacunav1.Total
	More  bool
	// Problem is why they are not known. It stops no hold and no erasure.
	Problem string
	// Target is the id of the person's page, where they can be added. An approver has none.
	Target string
}

// LeftOutOf looks for them. With anyCase, a name that differs only in letter case counts as covered.
func (r *Request) LeftOutOf(own []string, target string, anyCase bool) LeftOut {
	near, err := r.NearNames(own)
	if err != nil {
		return LeftOut{Problem: words.Problem(err)}
	}
	near = slices.DeleteFunc(near, func(other *lacunav1.Total) bool {
		sameButForCase := func(name string) bool { return names.Folded(name) == names.Folded(other.GetName()) }
		return other.GetFacts() == 0 || anyCase && slices.ContainsFunc(own, sameButForCase)
	})
	return LeftOut{Names: Head(near), More: len(near) > ShownInList, Target: target}
}

// Any reports whether a page has something to say of them.
func (l LeftOut) Any() bool { return len(l.Names) > 0 || l.Problem != "" }
