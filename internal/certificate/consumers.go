package certificate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Consumer is one that the completion lists, and what the certificate shows of it.
type Consumer struct {
	Seq  chain.Seq
	Name string
	// Confirmation is its statement that it has forgotten. Dismissal removed it. At most one is set.
	Confirmation, Dismissal *chain.Entry
}

// cutAnswers takes the confirmations and dismissals off the end of some entries. It leaves the first.
func cutAnswers(entries []*chain.Entry) (rest, answers []*chain.Entry) {
	n := len(entries)
	for n > 1 && (entries[n-1].Kind() == chain.KindConfirmation || entries[n-1].Kind() == chain.KindDismissal) {
		n--
	}
	return entries[:n], entries[n:]
}

// readConsumers goes by the completion's list, so leaving an answer out can only make a consumer look unconfirmed.
func (c *Certificate) readConsumers(listed []*entryv1.Recipient, answers []*chain.Entry) error {
	for _, recipient := range listed {
		c.Consumers = append(c.Consumers, Consumer{Seq: chain.Seq(recipient.GetConsumer()), Name: recipient.GetName()})
	}
	for _, e := range answers {
		confirmation := e.Record.GetConfirmation()
		of := chain.Seq(cmp.Or(confirmation.GetConsumer(), e.Record.GetDismissal().GetConsumer()))
		i := slices.IndexFunc(c.Consumers, func(consumer Consumer) bool { return consumer.Seq == of })
		switch {
		case i < 0 || c.Consumers[i].Confirmation != nil || c.Consumers[i].Dismissal != nil:
			return fmt.Errorf("entry %d is about a consumer that the completion does not list, or that has an answer already", e.Seq)
		case confirmation == nil:
			c.Consumers[i].Dismissal = e
		case slices.Contains(confirmation.GetErasures(), uint64(c.Erasure)):
			c.Consumers[i].Confirmation = e
		default:
			return fmt.Errorf("entry %d does not confirm erasure %d", e.Seq, c.Erasure)
		}
	}
	return nil
}

// InWords says in a line what is known of a consumer's copies.
func (c Consumer) InWords() string {
	when := func(e *chain.Entry) string {
		return fmt.Sprintf("at %s (entry %d)", e.FirstTime().Format(time.RFC3339), e.Seq)
	}
	switch {
	case c.Confirmation != nil:
		return fmt.Sprintf("%s: confirmed, by its own statement as %s, %s", c.Name, c.Confirmation.Principal.Name, when(c.Confirmation))
	case c.Dismissal != nil:
		return fmt.Sprintf("%s: REMOVED without confirming, by %s %s; it may still hold copies", c.Name, c.Dismissal.Principal.Name, when(c.Dismissal))
	}
	return c.Name + ": NOT confirmed so far; it may still hold copies"
}

// ConsumerNames returns the names of the consumers that have not confirmed, that have, and that were removed first. None is nil.
func (c *Certificate) ConsumerNames() (unconfirmed, confirmed, removed []string) {
	unconfirmed, confirmed, removed = []string{}, []string{}, []string{}
	for _, consumer := range c.Consumers {
		switch {
		case consumer.Confirmation != nil:
			confirmed = append(confirmed, consumer.Name)
		case consumer.Dismissal != nil:
			removed = append(removed, consumer.Name)
		default:
			unconfirmed = append(unconfirmed, consumer.Name)
		}
	}
	return unconfirmed, confirmed, removed
}
