package server_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An auditor is a daemon as the holder of an auditor's token sees it.
type auditor struct {
	office
	audit lacunav1.AuditServiceClient
	token string
}

func newAuditor(t *testing.T, changes ...func(*server.Options)) auditor {
	o := openOffice(t, changes...)
	token := o.Token(lacunav1.Role_ROLE_AUDITOR)
	return auditor{o, lacunav1.NewAuditServiceClient(o.Conn(token)), token}
}

func (a auditor) ok(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a auditor) head() (chain.Checkpoint, string) {
	resp, err := a.audit.GetCheckpoint(a.t.Context(), new(lacunav1.GetCheckpointRequest))
	a.ok(err)
	checkpoint, err := chain.OpenCheckpoint(resp.GetCheckpoint(), resp.GetKey())
	a.ok(err)
	return checkpoint, resp.GetKey()
}

func (a auditor) erase(seqs ...uint64) {
	_, err := a.ErasePayload(a.t.Context(), &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Facts: seqs, Reason: "case 7"}})
	a.ok(err)
}

func (a auditor) get(token, path string) (int, []byte) {
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://"+a.HTTPAddr+path, nil)
	a.ok(err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	a.ok(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	a.ok(err)
	return resp.StatusCode, body
}

func manyFacts(n int) []*lacunav1.NewFact {
	return slices.Repeat([]*lacunav1.NewFact{ledgertest.Fact("loan", "text")}, n)
}

func TestProofsAtEverySize(t *testing.T) {
	a := newAuditor(t)
	var heads []chain.Checkpoint
	for round := range 12 {
		if a.file(manyFacts(round + 1)...); round == 7 {
			a.Restart() // so that some nodes come from bbolt, and some from memory
		}
		head, key := a.head()
		heads = append(heads, head)
		for _, old := range heads {
			resp, err := a.audit.ProveConsistency(t.Context(), &lacunav1.ProveConsistencyRequest{OldSize: uint64(old.Size), NewSize: uint64(head.Size)})
			a.ok(err)
			var path tlog.TreeProof
			for _, hash := range resp.GetHashes() {
				path = append(path, tlog.Hash(hash))
			}
			a.ok(tlog.CheckTree(path, int64(head.Size), head.Root, int64(old.Size), old.Root))
		}
		for seq := range uint64(head.Size) {
			resp, err := a.audit.Prove(t.Context(), &lacunav1.ProveRequest{Seq: seq})
			a.ok(err)
			proof, err := chain.ParseProof(resp.GetProof())
			a.ok(err)
			if proved, err := proof.Check([]string{key}); err != nil || uint64(proved.Entries[0].Seq) != seq {
				t.Fatalf("entry %d of %d: %v", seq, head.Size, err)
			}
		}
	}
}

func TestAuditRequestsOutOfRange(t *testing.T) {
	a, ctx := newAuditor(t), t.Context()
	want := func(code codes.Code, err error) {
		t.Helper()
		if status.Code(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
	for _, n := range []uint64{3, 1 << 63, 1<<64 - 1} {
		_, err := a.audit.Prove(ctx, &lacunav1.ProveRequest{Seq: n})
		want(codes.NotFound, err)
		_, err = a.audit.ProveConsistency(ctx, &lacunav1.ProveConsistencyRequest{OldSize: 1, NewSize: n})
		want(codes.NotFound, err)
		_, err = a.audit.ProveConsistency(ctx, &lacunav1.ProveConsistencyRequest{OldSize: n, NewSize: 1})
		want(codes.InvalidArgument, err)
		_, err = pagesOf(a.audit.ReadEntries(ctx, &lacunav1.ReadEntriesRequest{To: n}))
		want(codes.NotFound, err)
		_, err = pagesOf(a.audit.ReadEntries(ctx, &lacunav1.ReadEntriesRequest{From: n}))
		want(codes.OK, err)
	}
}

func TestAuditorSeesNothingErasable(t *testing.T) {
	a, ctx := newAuditor(t), t.Context()
	const mark = "marked-marked-marked"
	fact := ledgertest.Fact("loan", mark, mark)
	fact.View, fact.Actor = []byte(mark), mark
	resp, err := a.Ledger().Append(ctx, &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}})
	a.ok(err)
	receipt := resp.GetReceipts()[0]

	proved, err := a.audit.Prove(ctx, &lacunav1.ProveRequest{Seq: receipt.GetSeq()})
	a.ok(err)
	proof, err := chain.ParseProof(proved.GetProof())
	a.ok(err)
	code, bundle := a.get(a.token, "/log/default/tile/entries/000.p/3")
	if code != http.StatusOK || !bytes.HasSuffix(bundle, proof.Entries[0].Entry) || proof.Disclosure != nil {
		t.Fatalf("HTTP %d, and the proof %s", code, proved.GetProof())
	}
	digest := chain.DigestOf([]byte(mark))
	for _, secret := range [][]byte{[]byte(mark), digest[:], receipt.GetSalt(), receipt.GetViewSalt()} {
		if bytes.Contains(bundle, secret) || bytes.Contains(proved.GetProof(), base64.StdEncoding.AppendEncode(nil, secret)) {
			t.Errorf("the auditor sees %x", secret)
		}
	}
	if _, err := pagesOf(a.audit.Disclose(ctx, &lacunav1.DiscloseRequest{Seq: receipt.GetSeq()})); status.Code(err) != codes.PermissionDenied {
		t.Error(err)
	}
	if head, _ := a.head(); head.Size != 3 {
		t.Error("a refused disclosure left an entry")
	}
}

func TestLogNeedsAnAuditorOfItsTenant(t *testing.T) {
	a := newAuditor(t)
	a.CreateTenant("other")
	for token, want := range map[string]int{
		a.token: http.StatusOK, "": http.StatusUnauthorized, a.Token(lacunav1.Role_ROLE_READER): http.StatusForbidden,
		a.TenantToken("other", lacunav1.Role_ROLE_AUDITOR): http.StatusForbidden,
	} {
		for _, path := range []string{"/log/default/checkpoint", "/log/default/tile/0/000.p/1"} {
			if code, body := a.get(token, path); code != want {
				t.Errorf("%s: HTTP %d %s, want %d", path, code, body, want)
			}
		}
	}
	if code, _ := a.get(a.token, "/log/default/tile/0/000"); code != http.StatusNotFound {
		t.Errorf("a tile that is not full yet gives HTTP %d", code)
	}
}

func upload(t *testing.T, d *servertest.Daemon, content []byte) string {
	stream, err := d.Ledger().Upload(t.Context())
	for part := range slices.Chunk(content, 1<<20) {
		err = errors.Join(err, stream.Send(&lacunav1.UploadRequest{Data: part}))
	}
	resp, closing := stream.CloseAndRecv()
	if err := errors.Join(err, closing); err != nil {
		t.Fatal(err)
	}
	return lacunav1.ClaimPrefix + chain.Claim(resp.GetClaim()).String()
}

func TestDisclosureOfLargeContent(t *testing.T) {
	a := newAuditor(t)
	view, payload := make([]byte, 5<<20), make([]byte, audit.MaxDisclosed+1)
	_, _ = rand.Read(view)
	a.file(&lacunav1.NewFact{Stream: "loan", Type: "scanned", PayloadRef: upload(t, a.Daemon, payload), ViewRef: upload(t, a.Daemon, view)})
	head, key := a.head()
	officer, req := lacunav1.NewAuditServiceClient(a.Conn(a.AdminToken)), &lacunav1.DiscloseRequest{Seq: uint64(head.Size) - 1}
	pages, err := pagesOf(officer.Disclose(t.Context(), req))
	a.ok(err)
	var file []byte
	for _, page := range pages {
		file = append(file, page.GetData()...)
	}
	proof, err := chain.ParseProof(file)
	a.ok(err)
	proved, err := proof.Check([]string{key})
	a.ok(err)
	_, err = proof.Disclosure.Check(proved)
	a.ok(err)
	d := proof.Disclosure
	if digest := chain.DigestOf(payload); !bytes.Equal(d.View.Content, view) || !bytes.Equal(d.Payload.Digest, digest[:]) ||
		proved.Entries[2].Record.GetExport().GetDisclosed() != req.GetSeq() {
		t.Error("want the view, the payload's digest and the entry that records the disclosure")
	}

	// The stream's window is full long before the file ends.
	stream, err := lacunav1.NewAuditServiceClient(a.Conn(a.AdminToken, grpc.WithStaticStreamWindowSize(64<<10))).Disclose(t.Context(), req)
	a.ok(err)
	_, err = stream.Recv()
	a.ok(err)
	a.erase(req.GetSeq())
	if _, err := pagesOf(stream, nil); err == nil || !strings.Contains(err.Error(), "erasure") {
		t.Errorf("a disclosure went on after the erasure: %v", err)
	}
}
