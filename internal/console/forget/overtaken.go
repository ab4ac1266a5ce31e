package forget

import (
	"fmt"
	"strconv"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// overtaken ends a form whose plan had nothing left to take. First is the erasure that took it, if the service knows.
func overtaken(r *web.Request, t session.Target, first *lacunav1.Erasure) error {
	notice, err := whatHappened(r, t)
	if err != nil {
		return err
	}
	if len(notice.Links) == 0 && first != nil {
		notice.Links = append(notice.Links, r.LinkTo("See erasure #%d", "erasures/%d", first.GetSeq()))
	}
	r.Forget(t, notice)
	if t.Kind == session.ByPolicy {
		return r.Tell(web.Path+"retention", notice)
	}
	return r.Tell(web.Path+"erasures", notice)
}

// whatHappened says what has changed a plan since it was read. Its form tells the ledger's size then, and some of its facts.
func whatHappened(r *web.Request, t session.Target) (session.Notice, error) {
	notice := session.Notice{Tone: session.Warn, Title: "Nothing was erased", Text: "The ledger has changed since you read the plan."}
	seen, _ := strconv.ParseUint(r.Field("seen"), 10, 64) // without it, any entry may be new
	sample, _ := web.ParseSeqs(r.Field("sample"))         // a plan may have no facts
	causes := causes{r: r, notice: &notice, since: seen, told: map[uint64]bool{}}
	for _, seq := range web.Head(sample) {
		if err := r.TolerateDamage(causes.ofFact(seq)); err != nil {
			return notice, err
		}
	}
	if t.Kind == session.ByPolicy {
		rules, _ := web.ParseSeqs(r.Field("rules"))
		for _, seq := range rules {
			if err := r.TolerateDamage(causes.ofRule(seq)); err != nil {
				return notice, err
			}
		}
	}
	return notice, nil
}

// causes adds to a notice the records that came between a plan and its confirmation.
type causes struct {
	r      *web.Request
	notice *session.Notice
	since  uint64
	told   map[uint64]bool
}

func (c causes) add(seq uint64, point, linkText, path string) {
	if seq >= c.since && !c.told[seq] {
		c.told[seq] = true
		c.notice.Points = append(c.notice.Points, point)
		c.notice.Links = append(c.notice.Links, c.r.LinkTo(linkText, path, seq))
	}
}

func (c causes) ofFact(seq uint64) error {
	r := c.r
	e, err := r.Get(seq, false)
	if err != nil {
		return err
	}
	if by := e.GetErased().GetErasure(); by >= max(c.since, 1) {
		got, err := r.Compliance.GetErasure(r.Ctx, &lacunav1.GetErasureRequest{Tenant: r.Tenant, Seq: by})
		if err != nil {
			return err
		}
		order := got.GetErasure()
		point := fmt.Sprintf("Facts of this plan were erased on %s, by %s.", words.When(order.GetOrderedAt()), words.Who(order.GetOrderedBy()))
		c.add(by, point, "See erasure #%d", "erasures/%d")
	}
	explained, err := r.Explain(seq)
	for _, p := range explained.GetProtections() {
		if p.GetKind() == "hold" {
			c.add(p.GetSeq(), "A hold has been placed on facts of this plan.", "See hold #%d", "holds/%d")
		} else {
			c.add(p.GetSeq(), "A new rule says that facts of this plan must be kept.", "See rule #%d", "retention/%d")
		}
	}
	return err
}

func (c causes) ofRule(seq uint64) error {
	explained, err := c.r.Explain(seq)
	ended := explained.GetEnded()
	if ended == nil {
		return err
	}
	who, when := words.Who(ended.GetDecidedBy()), words.When(ended.GetDecidedAt())
	if ended.GetKind() != "retention" {
		c.add(ended.GetSeq(), fmt.Sprintf("Rule %d was removed on %s, by %s.", seq, when, who), "See the removal, #%d", "entries/%d")
		return nil
	}
	next, err := c.r.Get(ended.GetSeq(), false)
	point := fmt.Sprintf("The rule was changed on %s, by %s, to: %s.", when, who, words.Rule(next.GetRecord().GetRetention()))
	c.add(ended.GetSeq(), point, "See rule #%d", "retention/%d")
	return err
}
