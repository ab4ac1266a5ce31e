package mapping

import "testing"

func TestAWrapperIsNotTakenForOneRow(t *testing.T) {
	const bundle = `{"resourceType":"Bundle","id":"b","link":[{},{}],"entry":[{"resource":{"id":"MARK"}}]}`
	optional := Options{SubjectFrom: []string{"who"}, Optional: []string{"who"}}
	for _, c := range []struct {
		o          Options
		text, list string
	}{
		{Options{}, `{"Records":[{"who":"MARK"}]}`, "Records"},
		{Options{}, `{"Records":[{}]} {"Records":[{},{}]}`, "Records"},
		{Options{}, `{"Records":[{}]} {"Records":[]}`, "Records"},
		{optional, `{"data":{"items":[{"who":"MARK"}]}}`, "data.items"},
		{optional, `{"count":2,"links":[{}],"results":[{"who":"MARK"},{}]}`, "results"},
		{Options{TypeFrom: "event", Type: "other"}, `{"count":2,"results":[{"event":"MARK"},{}]}`, "results"},
		{Options{TypeFrom: "eventName"}, `{"Records":[{"eventName":"MARK"}]}`, "Records"},
		{Options{TypeFrom: "event"}, `{"took":3,"hits":{"total":1,"hits":[{}]}}`, "hits.hits"},
		{Options{TypeFrom: "resourceType", StreamFrom: "id"}, bundle, "entry.#.resource"},
		{Options{TypeFrom: "resourceType"}, bundle + bundle + `{"resourceType":"Bundle","total":0}`, "entry.#.resource"},
		{Options{}, `{"resourceType":"Bundle","entry":[{"fullUrl":"urn:uuid:1"}]}`, "entry for"},
	} {
		refused(t, c.o, "\n"+c.text, "line 2", "--rows "+c.list)
	}
}

func TestARowMayHaveAListOfItsOwn(t *testing.T) {
	const order = `{"order":1,"items":[{"who":"Ann"},{"who":"Bo"}]}`
	for _, c := range []struct {
		o    Options
		text string
	}{
		{Options{}, order + order},
		{Options{StreamFrom: "order"}, order},
		{Options{}, `{"order":1,"items":[{}]}`},
		{Options{}, `{"tags":["a","b"]}`},
		{Options{}, `{"items":[{},{}]} {"order":1}`},
		{Options{SubjectFrom: []string{"items.#.who"}}, `{"items":[{"who":"Ann"},{"who":"Bo"}]}`},
	} {
		factsOf(t, c.o, c.text)
	}
}
