//go:build linux && !race

package failovertest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Each stream is an object, whose state is its facts' ids, and so is each fact, whose state is whether it is erased.
// A read counts as a call to its stream and one to each fact that it gives, since an erasure wins over a read that has begun.

type kind int

const (
	appended kind = iota // the fact id landed at revision
	refused              // an append found its stream at revision, and had expected another
	listed               // the stream was at revision, and ended with the facts in id
	erased
	sawContent
	sawMarker
	sawNeither // the fact was missing, damaged or altered
)

// idSize lets ids be joined, and counted by their length.
const idSize = 8

// never is when a call returned whose caller does not know what became of it.
const never = math.MaxInt64

// An event is what a caller learned of one object, between two times.
type event struct {
	object             string
	kind               kind
	id                 string
	expected, revision uint64
	called, returned   time.Duration
}

type state struct {
	ids    string
	erased bool
}

func (s state) after(e event) (possible bool, _ state) {
	revision := uint64(len(s.ids) / idSize)
	switch e.kind {
	case appended:
		return revision == e.expected && e.revision == revision+1, state{ids: s.ids + e.id}
	case refused:
		return revision != e.expected && e.revision == revision, s
	case listed:
		return revision == e.revision && strings.HasSuffix(s.ids, e.id), s
	case erased:
		return true, state{erased: true}
	case sawContent:
		return !s.erased, s
	case sawMarker:
		return s.erased, s
	default:
		return false, s
	}
}

var model = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(before, input, _ any) (bool, any) { return before.(state).after(input.(event)) },
}

func factObject(seq uint64) string { return fmt.Sprint("fact ", seq) }

func payloadOf(id string) []byte { return []byte("the payload of " + id) }

// sightOf is what an entry shows of its fact.
func sightOf(seq uint64, e *lacunav1.Entry) event {
	sight := event{object: factObject(seq), kind: sawNeither}
	data := e.GetPayload().GetData()
	if e.GetPayload().GetErased() != nil && len(data) == 0 {
		sight.kind = sawMarker
	} else if e.GetErased() == nil && slices.Equal(data, payloadOf(e.GetId())) {
		sight.kind = sawContent
	}
	return sight
}

// sightsOf is what the last entries of a stream show, which come newest first.
func sightsOf(stream string, entries []*lacunav1.Entry) (sights []event) {
	list := event{object: stream, kind: listed}
	for _, e := range entries {
		list.id = e.GetId() + list.id
		list.revision = max(list.revision, e.GetRevision())
		sights = append(sights, sightOf(e.GetSeq(), e))
	}
	return append(sights, list)
}

// withoutLostCalls keeps the search short, and can only make a history harder to explain. Of the calls that never returned, it keeps
// the appends that the last sights show, and the first erasure of each fact that they show as erased.
func withoutLostCalls(history, lastSights []event) (kept []event) {
	landed := map[string]bool{}
	for _, sight := range lastSights {
		landed[sight.object] = sight.kind == sawMarker
		for id := range slices.Chunk([]byte(sight.id), idSize) {
			landed[string(id)] = true
		}
	}
	for _, e := range slices.SortedFunc(slices.Values(history), func(a, b event) int { return cmp.Compare(a.called, b.called) }) {
		change := cmp.Or(e.id, e.object)
		if e.returned != never {
			kept = append(kept, e)
		} else if landed[change] {
			kept = append(kept, e)
			delete(landed, change)
		}
	}
	return kept
}

// checkLinearizable names an object whose events fit no order, and shows them.
func checkLinearizable(history []event) error {
	objects := map[string][]porcupine.Operation{}
	for _, e := range history {
		objects[e.object] = append(objects[e.object], porcupine.Operation{Input: e, Call: int64(e.called), Return: int64(e.returned)})
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if result := porcupine.CheckOperationsTimeout(model, objects[name], time.Minute); result != porcupine.Ok {
			var shown strings.Builder
			for _, operation := range objects[name] {
				fmt.Fprintf(&shown, "\n%+v", operation.Input)
			}
			return fmt.Errorf("the history of %s is %s:%s", name, result, &shown)
		}
	}
	return nil
}

// A forgery turns a real event into one that a faulty cluster could have given, and reports false for one that does not lend itself.
type forgery func(e event, end time.Duration) (event, bool)

var forgeries = map[string]forgery{
	"a stale read": func(e event, end time.Duration) (event, bool) {
		return event{object: e.object, kind: listed, revision: e.revision - 1, called: e.returned + 1, returned: end}, e.kind == appended
	},
	"two facts at one revision": func(e event, _ time.Duration) (event, bool) {
		e.id = strings.Repeat("x", idSize)
		return e, e.kind == appended
	},
	"a fact that landed twice": func(e event, end time.Duration) (event, bool) {
		return event{object: e.object, kind: listed, id: e.id + e.id, revision: e.revision + 1, called: e.called, returned: end}, e.kind == appended
	},
	"content after its erasure has returned": func(e event, end time.Duration) (event, bool) {
		return event{object: e.object, kind: sawContent, called: e.returned + 1, returned: end}, e.kind == erased
	},
	"a marker before any erasure": func(e event, _ time.Duration) (event, bool) {
		return event{object: e.object, kind: sawMarker, returned: 1}, e.kind == sawContent
	},
}

// checkForgeriesAreFound adds each kind of forged event to a history that is linearizable.
func checkForgeriesAreFound(t *testing.T, history []event, end time.Duration) {
	for name, forge := range forgeries {
		i := slices.IndexFunc(history, func(e event) bool {
			_, ok := forge(e, end)
			return ok && e.returned != never
		})
		if i < 0 {
			t.Fatalf("the history has nothing from which to forge %s", name)
		}
		forged, _ := forge(history[i], end)
		ofObject := slices.DeleteFunc(slices.Clone(history), func(e event) bool { return e.object != forged.object })
		err := checkLinearizable(append(ofObject, forged))
		if err == nil || !strings.Contains(err.Error(), string(porcupine.Illegal)) {
			t.Errorf("%s is not found: %v", name, err)
		}
	}
}
