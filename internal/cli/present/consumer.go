package present

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ConsumerFilter words a filter. It gives names by number, as the chain has them.
func ConsumerFilter(f *entryv1.ConsumerFilter) string {
	var words []string
	add := func(set bool, format string, args ...any) {
		if set {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	names := map[entryv1.Sharing][]string{}
	for _, name := range f.GetNames() {
		names[name.GetSharing()] = append(names[name.GetSharing()], fmt.Sprint("#", name.GetNumber()))
	}
	streams := names[entryv1.Sharing_SHARING_STREAM]
	if f.GetStream() != "" {
		streams = append(streams, f.GetStream())
	}
	add(f.GetBySubject(), "subject %s", strings.Join(names[entryv1.Sharing_SHARING_NAME], " or "))
	add(f.GetByStream(), "stream %s", strings.Join(streams, " or "))
	add(len(f.GetTypes()) > 0, "type %s", strings.Join(f.GetTypes(), " or "))
	add(f.GetDerivedFrom() != 0, "derived from %d", f.GetDerivedFrom())
	addTime := func(label string, at *timestamppb.Timestamp) { add(at != nil, "%s %s", label, Time(at)) }
	addTime("valid from", f.GetValidFrom())
	addTime("valid before", f.GetValidTo())
	addTime("recorded from", f.GetRecordedFrom())
	addTime("recorded before", f.GetRecordedTo())
	add(len(words) == 0, "every fact")
	add(f.GetAll(), "records too")
	return strings.Join(words, ", ")
}

// Unconfirmed says what a consumer has yet to confirm.
func Unconfirmed(c *lacunav1.Consumer) string {
	var owed []string
	if c.GetUnconfirmed() > 0 {
		owed = append(owed, fmt.Sprintf("%s, the oldest %d of %s",
			Counted(int(c.GetUnconfirmed()), "erasure"), c.GetOldestUnconfirmed(), Time(c.GetOldestUnconfirmedAt())))
	}
	if c.DropFrom != nil {
		owed = append(owed, fmt.Sprint("a restore, from seq ", c.GetDropFrom()))
	}
	if len(owed) == 0 {
		return "nothing"
	}
	return strings.Join(owed, "; ")
}

func describeConsumer(c *entryv1.Consumer) string {
	switch {
	case c.GetAmends() == 0:
		return c.GetName() + " of " + ConsumerFilter(c.GetFilter())
	case c.GetRestored():
		return fmt.Sprintf("%d is to drop what it has from seq %d on", c.GetAmends(), c.GetRewind())
	case len(c.GetFilter().GetNames()) == 0:
		return fmt.Sprintf("%d goes back to seq %d", c.GetAmends(), c.GetRewind())
	}
	return fmt.Sprintf("%d cites %s", c.GetAmends(), Counted(len(c.GetFilter().GetNames()), "more name"))
}

func describeConfirmation(c *entryv1.Confirmation) string {
	if len(c.GetErasures()) == 0 {
		return fmt.Sprintf("of a restore by consumer %d", c.GetConsumer())
	}
	return fmt.Sprintf("of erasure %s by consumer %d", someSeqs(c.GetErasures()), c.GetConsumer())
}
