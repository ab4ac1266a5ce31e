package console_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/console"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An alteringConn passes each response of one type through alter, whose error then ends the call.
type alteringConn[M any] struct {
	grpc.ClientConnInterface
	alter func(M) error
}

type alteringStream[M any] struct {
	grpc.ClientStream
	conn alteringConn[M]
}

func (c alteringConn[M]) received(reply any, err error) error {
	if message, ok := reply.(M); ok && err == nil {
		return c.alter(message)
	}
	return err
}

func (c alteringConn[M]) Invoke(ctx context.Context, method string, args, reply any, options ...grpc.CallOption) error {
	return c.received(reply, c.ClientConnInterface.Invoke(ctx, method, args, reply, options...))
}

func (c alteringConn[M]) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := c.ClientConnInterface.NewStream(ctx, desc, method, options...)
	return alteringStream[M]{stream, c}, err
}

func (s alteringStream[M]) RecvMsg(reply any) error {
	return s.conn.received(reply, s.ClientStream.RecvMsg(reply))
}

// signInAltered signs in to a console whose daemon has two facts about ada, and whose answers are altered.
func signInAltered[M any](t *testing.T, alter func(M) error) *browser {
	t.Helper()
	return signInThrough(t, func(conn grpc.ClientConnInterface) grpc.ClientConnInterface { return alteringConn[M]{conn, alter} })
}

// signInThrough is signInAltered with any connection in front of the daemon's.
func signInThrough(t *testing.T, front func(grpc.ClientConnInterface) grpc.ClientConnInterface) *browser {
	t.Helper()
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"), loan("loan/1", "ada"))
	handler, err := console.New(t.Context(), console.Options{Services: front(d.Conn("")), Log: slog.Default(), Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	pages := httptest.NewServer(handler)
	t.Cleanup(pages.Close)
	b := newBrowser(t, d)
	b.base = pages.URL
	b.formKey = b.post("/console/sign-in", "token", d.AdminToken).at("/console/").field("form_key")
	return b
}

func TestAPlanShowsWhatCouldNotBeRead(t *testing.T) {
	for shown, damage := range map[string]func(*lacunav1.Plan){
		"2 names cannot be read":                func(p *lacunav1.Plan) { p.UnreadNames = 2 },
		"1 damaged entry could not be searched": func(p *lacunav1.Plan) { p.Damaged, p.DamagedSeqs = 1, []uint64{1} },
	} {
		b := signInAltered(t, func(resp *lacunav1.PlanErasureResponse) error { damage(resp.Plan); return nil })
		b.plan("subject", "ada").says(shown, "will not be complete")
		b.plan("subject", "bob").says(shown).lacks("There is nothing to erase", "No retained fact matches")
	}
}

func TestAnErasureThatLeftSomethingOpenIsNotShownAsDone(t *testing.T) {
	for _, nothingErased := range []bool{false, true} {
		b := signInAltered(t, func(resp *lacunav1.ErasePayloadResponse) error {
			resp.Complete, resp.Notices = false, []string{"a name could not be read"}
			if nothingErased {
				resp.Erasure = nil
			}
			return nil
		})
		b.confirm(b.plan("subject", "ada")).says("not complete", "A name could not be read").lacks("banner good", "Certificate of", "Nothing was left")
	}
}

func TestAReadThatEndsInDamageIsNotShownAsEmpty(t *testing.T) {
	b := signInAltered(t, func(resp *lacunav1.ReadResponse) error {
		if len(resp.GetEntries()) == 1 {
			return nil // the entry that a page is about
		}
		return status.Error(codes.DataLoss, "a name could not be read")
	})
	for _, page := range []response{
		b.post("/console/search", "kind", "subject", "text", "bob"), b.post("/console/search", "kind", "stream", "text", "loan/2"),
		b.get("/console/entries"), b.get("/console/entries/1/stream"), b.get("/console/entries/1/derived"), b.get("/console/entries/1"),
	} {
		page.says("not complete", "A name could not be read").lacks("Nothing found", "No fact fits", "Nothing derives", "stands alone")
	}
}

func TestADamagedEntryIsShownAsDamaged(t *testing.T) {
	b := signInAltered(t, func(resp *lacunav1.ReadResponse) error {
		for i, e := range resp.GetEntries() {
			if e.GetSeq() == 1 {
				resp.Entries[i] = &lacunav1.Entry{Seq: 1, Damaged: true}
			}
		}
		return nil
	})
	for _, page := range []response{
		b.post("/console/search", "kind", "stream", "text", "loan/1"), b.get("/console/entries"), b.get("/console/entries/2/stream"),
	} {
		page.says("#1 Damaged", "#2").lacks("1970")
	}
	b.get("/console/entries/1").says("Entry 1 is damaged").lacks("1970")
	b.get("/console/entries/1/stream").says("Entry 1 is damaged")
}

func TestAPersonsPageSaysWhatCouldNotBeRead(t *testing.T) {
	for shown, damage := range map[string]func(*lacunav1.GetPersonResponse){
		"#1 Damaged":                      func(p *lacunav1.GetPersonResponse) { p.Damaged, p.DamagedSeqs = 1, []uint64{1} },
		"A name in the ledger is damaged": func(p *lacunav1.GetPersonResponse) { p.Unsure = true },
	} {
		b := signInAltered(t, func(resp *lacunav1.GetPersonResponse) error { damage(resp); return nil })
		b.post("/console/search", "kind", "subject", "text", "ada").says("not complete", shown)
	}
	b := signInAltered(t, func(resp *lacunav1.FindPeopleResponse) error { resp.Unread = 1; return nil })
	b.post("/console/search", "kind", "subject", "text", "bob").says("not complete", "1 name is damaged").lacks("Nothing found")
}

// On a full disk the access log refuses an officer's reads, and holds and erasures must go on.
func TestPlansAndHoldsNeedNoRead(t *testing.T) {
	b := signInAltered(t, func(resp proto.Message) error {
		switch resp.(type) {
		case *lacunav1.GetResponse, *lacunav1.ReadResponse, *lacunav1.GetPersonResponse, *lacunav1.FindPeopleResponse:
			return status.Error(codes.ResourceExhausted, "the disk is full")
		}
		return nil
	})
	asked := b.post("/console/holds", "kind", "subject", "text", "bob", "reason", "dispute").says("The disk is full")
	b.post(asked.path, "reason", "dispute").says("is in place")
	b.confirm(b.plan("subject", "ada").says("2 facts", "could not be read", "Near spellings could not be looked for")).says("Certificate of erasure")
}

func TestATextSearchOverDamageDoesNotSayNothingFound(t *testing.T) {
	b := signInAltered(t, func(resp *lacunav1.FindResponse) error { resp.Damaged = []uint64{1}; return nil })
	b.post("/console/search", "kind", "text", "text", "absent").says("could not be searched").lacks("Nothing found")
}

func TestASearchOfErasuresNamesADamagedReason(t *testing.T) {
	b := signInAltered(t, func(resp *lacunav1.ListErasuresResponse) error {
		resp.Erasures = []*lacunav1.Erasure{{Seq: 3, Reason: &lacunav1.Reason{Damaged: true}}}
		return nil
	})
	b.post("/console/erasures", "kind", "text", "text", "case 7").says("may not match")
}

func TestAVerificationThatIsCutOffIsNotIntact(t *testing.T) {
	b := signInAltered(t, func(resp *lacunav1.VerifyDeepResponse) error {
		if resp.Blobs != nil {
			return io.EOF
		}
		return nil
	})
	verified(b).says("did not finish").lacks("intact")
}

func TestWhatARestoreRepeatedSaysWhereItStood(t *testing.T) {
	first := &entryv1.Repeat{Origin: "lacuna/earlier", Seq: 40}
	b := signInAltered(t, func(resp *lacunav1.ListHoldsResponse) error {
		resp.Holds = []*lacunav1.Hold{{Seq: 3, Stream: "s", Repeats: first}}
		return nil
	})
	b.get("/console/holds").says("entry 40 of lacuna/earlier")
	b = signInAltered(t, func(resp *lacunav1.ListErasuresResponse) error {
		resp.Erasures = []*lacunav1.Erasure{{Seq: 3, Repeats: first}}
		return nil
	})
	b.get("/console/erasures").says("entry 40 of lacuna/earlier")
	b.get("/console/erasures/3").says("entry 40 of lacuna/earlier")
}

func TestNoValueOfAFormOrAQueryIsDropped(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	form := url.Values{"form_key": {b.formKey}, "kind": {"subject"}, "text": {"ada", "bob"}, "reason": {"dispute"}}
	b.do(http.MethodPost, "/console/holds", form.Encode()).is(http.StatusBadRequest).says("more than one value")
	b.post("/console/holds", "kind", "subject", "text", "ada", "exact", "bob", "reason", "dispute").says("two texts")
	b.get("/console/holds").says("No hold is in force")
	for _, query := range []string{"from=1&from=0", "from=one", "known=2020-01-01&known=2030-01-01", "known=2020-01-01;x"} {
		b.get("/console/entries/1/stream?" + query).is(http.StatusBadRequest)
	}
}
