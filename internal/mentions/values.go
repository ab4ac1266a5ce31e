package mentions

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxValues bounds what is kept of one person's parts.
	maxValues = 4096
	// A value is shared if this many other people have it in their own parts.
	sharedFrom = 3
	// A value is frequent if this many facts that are not hers hold it, and more than one in so many of the ledger's entries.
	frequentFrom, frequentOneIn = 20, 20
)

// Values are the texts of a person's parts that could identify her, and where else they stand.
// They are content, so they must not outlive the call. They belong to one goroutine.
type Values struct {
	// Unsought counts her parts whose values were not all looked for.
	Unsought uint64

	person []chain.BlobNumber
	all    []value
	set    search.Set
	// sightings ascend by seq. size is the ledger's when they were looked for.
	sightings []sighting
	size      chain.Seq
	// shared has the values that some shared blobs hold.
	shared map[chain.BlobNumber][]int
}

type value struct {
	text  string
	shape shape
	// owners are the first few other people who have it in their own parts.
	owners []chain.BlobNumber
	// elsewhere counts the facts that hold it, and are not about her.
	elsewhere uint64
}

// A shape says how likely a value is to mean someone else where it stands in a fact that is not about her.
type shape uint8

const (
	// plain is one word, a date or an amount.
	plain shape = iota
	// phrase is several words, such as a full name.
	phrase
	// identifier is an e-mail address, or has digits as a telephone number, an id or a street address has.
	identifier
)

var dateOrAmount = regexp.MustCompile(`^(\d{4}-\d\d-\d\d([T ]\d\d:.*)?|\d\d?[./-]\d\d?[./-]\d{4}|-?\d+[.,]\d{1,3})$`)

func shapeOf(text string) shape {
	switch {
	case dateOrAmount.MatchString(text):
		return plain
	case strings.Contains(text, "@") || strings.ContainsFunc(text, unicode.IsDigit):
		return identifier
	case strings.ContainsFunc(text, unicode.IsSpace):
		return phrase
	}
	return plain
}

// FirstValues returns the values of a subject's parts in so many of her oldest retained facts. It passes over what is damaged.
func FirstValues(ctx context.Context, ledger *state.State, subject chain.BlobNumber, facts int) (search.Set, error) {
	v, err := gatherValues(ctx, ledger, []chain.BlobNumber{subject}, recurrence.Person{}, facts)
	if err != nil {
		return search.Set{}, err
	}
	return v.set, nil
}

// gatherValues reads the person's parts in up to so many retained facts.
// It leaves out the values that hold one of her names, which are looked for anyway.
func gatherValues(ctx context.Context, ledger *state.State, person []chain.BlobNumber, names recurrence.Person, facts int) (*Values, error) {
	v := &Values{person: person, size: ledger.Size(), shared: map[chain.BlobNumber][]int{}}
	known := map[string]bool{}
	for e, err := range ledger.Scan(ctx, state.Selection{To: v.size, Subjects: person, Retained: true}) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			continue // the plan tells of it
		}
		if err != nil {
			return nil, err
		}
		for _, part := range e.Fact.Parts {
			if v.isHers(e.Fact.Subjects[part.Subject]) && !v.addPart(ledger, &e.Entry, part.Blob, names, known) {
				v.Unsought++
			}
		}
		facts--
		if facts == 0 {
			break
		}
	}
	texts := make([]string, len(v.all))
	for i := range v.all {
		texts[i] = v.all[i].text
	}
	v.set = search.NewSet(texts)
	return v, nil
}

// addPart reports whether all that is left of a part is now among the values.
func (v *Values) addPart(ledger *state.State, e *chain.Entry, ref chain.BlobRef, names recurrence.Person, known map[string]bool) bool {
	part, err := ledger.Content(e, ref)
	if err != nil {
		return fault.IsErased(err)
	}
	texts, err := recurrence.IdentifyingAnywhere(part.Data)
	for _, text := range texts {
		text = strings.TrimSpace(text)
		// What is longer than a search's text is a document, which does not recur word for word.
		if known[text] || len(text) > lacunav1.MaxSearchSize || names.IsNamedIn([]byte(text)) {
			continue
		}
		if len(v.all) == maxValues {
			return false
		}
		known[text] = true
		v.all = append(v.all, value{text: text, shape: shapeOf(text)})
	}
	return err == nil
}

func (v *Values) isHers(name chain.BlobRef) bool { return slices.Contains(v.person, name.Number) }

// tells reports whether a value means her where it stands, in a fact about her or in another. Once it says no, it always will.
//
// In her own facts a surname means her however many have it, unless it stands all over the ledger as a town's name does.
func (v *Values) tells(place int, inHers bool) bool {
	value := &v.all[place]
	shared := len(value.owners) >= sharedFrom
	frequent := value.elsewhere >= frequentFrom && value.elsewhere*frequentOneIn > uint64(v.size)
	if inHers {
		return !frequent || !shared && value.shape != plain
	}
	return !shared && (value.shape == identifier || value.shape == phrase && !frequent)
}

var separators = strings.NewReplacer("-", " ", "_", " ", ".", " ", "/", " ", ":", " ")

// In reports whether prose, an id or a stream's name holds a value that is hers wherever it stands.
func (v *Values) In(text string) bool {
	if v == nil || len(v.all) == 0 {
		return false
	}
	places := slices.Concat(v.set.Which([]byte(text)), v.set.Which([]byte(separators.Replace(text))))
	return slices.ContainsFunc(places, func(place int) bool { return v.tells(place, false) })
}
