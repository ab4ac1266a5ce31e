package ledger_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func noise(size int) []byte {
	return must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{byte(size)}), int64(size))))
}

func upload(l *ledger.Ledger, shared bool, ttl time.Duration, content []byte) chain.Claim {
	return chain.Claim(must(l.Upload(ctx, tester, shared, ttl, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})).GetClaim())
}

func download(l *ledger.Ledger, claim chain.Claim) ([]byte, error) {
	_, r, err := l.Download(claim)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func citing(id string, claim chain.Claim) *lacunav1.NewFact {
	return &lacunav1.NewFact{Id: id, Stream: "s", Type: "t", PayloadRef: lacunav1.ClaimPrefix + claim.String()}
}

func largeFiles(o ledger.Options) []string {
	return must(filepath.Glob(filepath.Join(o.Dir, "blobs", "large", "*", "*")))
}

func TestAnOwnUploadBelongsToOneFact(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	for _, size := range []int{0, 100_000, lacunav1.MaxInline + 1} {
		content := noise(size)
		claim := upload(l, false, 0, content)
		id := claim.String()
		seq := ledgertest.Append(t, l, citing(id, claim))[0]
		if got := payload(l, seq); got.GetSize() != uint64(size) || bytes.Equal(got.GetData(), content) != (size <= lacunav1.MaxInline) {
			t.Errorf("%d bytes read back as %d of %d", size, len(got.GetData()), got.GetSize())
		}
		if got := must(download(l, claim)); !bytes.Equal(got, content) {
			t.Errorf("%d bytes download as %d", size, len(got))
		}
		if _, err := l.Append(ctx, tester, facts(citing("", claim))); err == nil {
			t.Error("a second fact cited it")
		}
		second := upload(l, false, 0, content)
		if _, err := l.Append(ctx, tester, facts(citing("", second), citing("", second))); err == nil {
			t.Error("one batch cited an upload twice")
		}
		for range 2 {
			if retry := must(l.Append(ctx, tester, facts(citing(id, second))))[0]; second == claim || !retry.GetDuplicate() || retry.GetSalt() == nil {
				t.Errorf("a retry that uploaded again got %v", retry)
			}
			if _, err := download(l, second); !errors.Is(err, fault.ErrNotFound) {
				t.Errorf("the retry's copy would outlive the fact's erasure: %v", err)
			}
		}
		if _, err := l.Append(ctx, tester, facts(citing(id, upload(l, false, 0, []byte("other"))))); !errors.Is(err, fault.ErrConflict) {
			t.Errorf("the same id with another upload gave %v", err)
		}

		files := len(largeFiles(o))
		erase(t, l, seq)
		if _, err := download(l, claim); err == nil || size > 0 && len(largeFiles(o)) != files-1 {
			t.Errorf("after its erasure the download gave %v, or its file stayed", err)
		}
		late := upload(l, false, 0, content)
		must(l.Append(ctx, tester, facts(citing(id, late))))
		if _, err := download(l, late); err == nil {
			t.Error("a retry after the erasure brought the content back")
		}
	}
}

func TestASharedUploadGoesWithItsLastFact(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	content := noise(50_000)
	claim := upload(l, true, 0, content)
	ledgertest.Close(t, l)

	l = ledgertest.Open(t, o)
	if again := upload(l, true, 0, content); again != claim || len(largeFiles(o)) != 1 {
		t.Errorf("the same bytes were stored twice, in %v", largeFiles(o))
	}
	seqs := ledgertest.Append(t, l, citing("", claim), citing("", claim))
	erase(t, l, seqs[0])
	if payload(l, seqs[0]).Data != nil || !bytes.Equal(payload(l, seqs[1]).GetData(), content) {
		t.Error("erasing one fact did not leave exactly the other")
	}
	erase(t, l, seqs[1])
	if _, err := l.Append(ctx, tester, facts(citing("", claim))); err == nil || upload(l, true, 0, content) == claim {
		t.Error("the shredded blob came back")
	}
}

func TestAnUploadExpiresUnlessCitedOrRenewed(t *testing.T) {
	o, c := ledgertest.Options(t), newClock()
	o.Now = c.now
	l := ledgertest.Open(t, o)
	idle, cited, renewed := upload(l, false, time.Hour, noise(20_001)), upload(l, false, time.Hour, noise(2)), upload(l, true, time.Hour, noise(3))
	ledgertest.Append(t, l, citing("", cited))
	upload(l, true, 2*time.Hour, noise(3))

	c.step(time.Hour)
	for range 2 { // it is refused at once, and shredded a moment later
		if _, err := l.Append(ctx, tester, facts(citing("", idle))); !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("citing an expired upload gave %v", err)
		}
		if err := l.ExpireUploads(ctx); err != nil {
			t.Fatal(err)
		}
	}
	if l.Blobs().HasSecret(1) || len(largeFiles(o)) != 0 {
		t.Error("the expired upload was not shredded")
	}
	must(download(l, renewed))
	c.step(time.Hour)
	if err := l.ExpireUploads(ctx); err != nil || l.Blobs().HasSecret(3) {
		t.Errorf("the renewed upload was not shredded in its turn: %v", err)
	}
	must(download(l, cited))
}

func TestAnUploadThatBreaksOffLeavesNothing(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	_, err := l.Upload(ctx, tester, false, 0, func(w io.Writer) error {
		must(w.Write(noise(1 << 20)))
		return os.ErrDeadlineExceeded
	})
	if !errors.Is(err, os.ErrDeadlineExceeded) || l.Size() != 1 || l.Blobs().HasSecret(1) || len(largeFiles(o)) != 0 {
		t.Errorf("it gave %v, and left %d entries and the files %v", err, l.Size()-1, largeFiles(o))
	}
}
