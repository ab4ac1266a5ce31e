// The race detector's own memory would pass the cap.

//go:build !race

package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const memoryCap = 512 << 20

// A cappedDaemon is the real program, which dies if it asks for more than memoryCap.
// Its client is a stock one, so every refusal is the daemon's own.
type cappedDaemon struct {
	lacunav1.LedgerServiceClient
	ctx  context.Context
	data string
}

func startCapped(t *testing.T) cappedDaemon {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "data")
	d, err := startDaemon(filepath.Dir(data), data)
	noError(t, err)
	t.Cleanup(func() {
		if err := d.end(syscall.SIGTERM); err != nil {
			log, _ := os.ReadFile(data + ".log")
			t.Fatalf("the daemon ended with %v: %.2000s", err, log)
		}
		var output bytes.Buffer
		if run(context.Background(), []string{"verify", "--deep", data}, nil, &output, &output) != 0 {
			t.Error(&output)
		}
	})
	noError(t, unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
	token, err := datadir.Dir{Path: data}.AdminToken()
	noError(t, err)
	conn, err := grpc.NewClient("passthrough:///"+d.addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
	return cappedDaemon{lacunav1.NewLedgerServiceClient(conn), ctx, data}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantLimit(t *testing.T, err error, limit int) {
	t.Helper()
	if s := status.Convert(err); s.Code() != codes.InvalidArgument || !strings.Contains(s.Message(), fmt.Sprint(limit)) {
		t.Errorf("got %v, want a refusal that names the limit of %d", err, limit)
	}
}

// read returns the number of facts that a read without a limit gives, and the size of their payloads.
func (d cappedDaemon) read(t *testing.T) (facts, size int) {
	stream, err := d.Read(d.ctx, &lacunav1.ReadRequest{Payloads: true})
	for err == nil {
		var page *lacunav1.ReadResponse
		page, err = stream.Recv()
		for _, e := range page.GetEntries() {
			facts, size = facts+1, size+len(e.GetPayload().GetData())
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return facts, size
}

func manyOf(n, size int) (facts []*lacunav1.NewFact) {
	for range n {
		facts = append(facts, &lacunav1.NewFact{Stream: "s", Type: "t", Payload: make([]byte, size)})
	}
	return facts
}

func batchOfSize(size int) []*lacunav1.NewFact {
	facts := manyOf(17, 1_000_000)
	excess := len(facts)*proto.Size(facts[0]) - size
	facts[0].Payload = facts[0].Payload[excess:]
	return facts
}

func TestEachLimitIsAcceptedAndOneMoreIsRefused(t *testing.T) {
	d := startCapped(t)
	one := func(fill func(f *lacunav1.NewFact, n int)) func(int) []*lacunav1.NewFact {
		return func(n int) []*lacunav1.NewFact {
			facts := manyOf(1, 0)
			fill(facts[0], n)
			return facts
		}
	}
	text := func(n int) string { return strings.Repeat("é", n/2) + strings.Repeat("x", n%2) }
	accepted := 0
	for _, c := range []struct {
		name  string
		limit int
		facts func(n int) []*lacunav1.NewFact
	}{
		{"facts in a batch", 10_000, func(n int) []*lacunav1.NewFact { return manyOf(n, 1) }},
		{"bytes in a batch", 16 << 20, batchOfSize},
		{"payload", 1 << 20, func(n int) []*lacunav1.NewFact { return manyOf(1, n) }},
		{"content together", 1 << 20, one(func(f *lacunav1.NewFact, n int) {
			f.Payload, f.View, f.Projection = make([]byte, n-2000), make([]byte, 1000), make([]byte, 1000)
		})},
		{"id", 256, one(func(f *lacunav1.NewFact, n int) { f.Id = text(n) })},
		{"stream", 256, one(func(f *lacunav1.NewFact, n int) { f.Stream = text(n) })},
		{"type", 256, one(func(f *lacunav1.NewFact, n int) { f.Type = text(n) })},
		{"subject", 256, one(func(f *lacunav1.NewFact, n int) { f.Subjects = []string{text(n)} })},
		{"actor", 256, one(func(f *lacunav1.NewFact, n int) { f.Actor = text(n) })},
		{"labels", 32, one(func(f *lacunav1.NewFact, n int) {
			f.Labels = map[string]string{}
			for i := range n {
				f.Labels[fmt.Sprint("key-", i)] = text(256)
			}
		})},
		{"subjects", 64, one(func(f *lacunav1.NewFact, n int) {
			for i := range n {
				f.Subjects = append(f.Subjects, fmt.Sprint("subject-", i))
			}
		})},
		{"links", 256, one(func(f *lacunav1.NewFact, n int) {
			for i := range uint64(n) {
				f.DerivedFrom = append(f.DerivedFrom, i+1)
			}
		})},
	} {
		t.Run(c.name, func(t *testing.T) {
			resp, err := d.Append(d.ctx, &lacunav1.AppendRequest{Facts: c.facts(c.limit)})
			noError(t, err)
			accepted += len(resp.GetReceipts())
			_, err = d.Append(d.ctx, &lacunav1.AppendRequest{Facts: c.facts(c.limit + 1)})
			wantLimit(t, err, c.limit)
		})
	}
	if facts, _ := d.read(t); facts != accepted {
		t.Errorf("%d facts were accepted, and %d read back", accepted, facts)
	}
}

func TestAStreamLargerThanMemoryIsReadInOneCall(t *testing.T) {
	d, batch := startCapped(t), &lacunav1.AppendRequest{Facts: manyOf(16, 512<<10)}
	const batches = 80
	for range batches {
		_, err := d.Append(d.ctx, batch)
		noError(t, err)
	}
	if facts, size := d.read(t); facts != batches*16 || size != facts*512<<10 || size <= memoryCap {
		t.Errorf("read %d facts of %d bytes in all", facts, size)
	}
}

// upload sends zeros, which take next to no room once they are compressed.
func (d cappedDaemon) upload(size int) (*lacunav1.UploadResponse, error) {
	stream, err := d.Upload(d.ctx)
	if err != nil {
		return nil, err
	}
	for zeros := make([]byte, 1<<20); size > 0 && err == nil; size -= len(zeros) {
		err = stream.Send(&lacunav1.UploadRequest{Data: zeros[:min(size, len(zeros))]})
	}
	return stream.CloseAndRecv()
}

// The limit itself is reached only under `make soak`. Otherwise the blob is just larger than memory.
func TestTheLimitOfABlob(t *testing.T) {
	const limit = 16 << 30
	d, size := startCapped(t), memoryCap+1
	if os.Getenv("LACUNA_SOAK") != "" {
		_, err := d.upload(limit + 1)
		wantLimit(t, err, limit)
		size = limit
	}
	made, err := d.upload(size)
	noError(t, err)
	stream, err := d.Download(d.ctx, &lacunav1.DownloadRequest{Claim: made.GetClaim()})
	for err == nil {
		var part *lacunav1.DownloadResponse
		part, err = stream.Recv()
		size -= bytes.Count(part.GetData(), []byte{0})
	}
	if !errors.Is(err, io.EOF) || size != 0 {
		t.Errorf("the download lacks %d bytes: %v", size, err)
	}

	sparse := filepath.Join(t.TempDir(), "sparse")
	noError(t, errors.Join(os.WriteFile(sparse, nil, 0o600), os.Truncate(sparse, limit+1)))
	var output bytes.Buffer
	if run(t.Context(), []string{"blob", "put", sparse, "--data", d.data}, nil, &output, &output) != 1 || !strings.Contains(output.String(), fmt.Sprint(limit)) {
		t.Errorf("blob put of a file past the limit: %s", &output)
	}
}
