package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

//go:embed schema.sql
var schema string

// Table is one audit table, in a schema of its own. Its rows are numbered from 1.
type Table struct {
	server *Server
	schema string
	// Callers share a few connections. More would only wait for the lock, or for a core.
	writers, readers *pgxpool.Pool
	acknowledged     atomic.Int64
}

// NewTable makes an empty table.
func (s *Server) NewTable(ctx context.Context) (_ *Table, err error) {
	s.schemas++
	t := &Table{server: s, schema: fmt.Sprintf("audit_%d", s.schemas)}
	if _, err := s.admin.Exec(ctx, fmt.Sprintf("CREATE SCHEMA %[1]s; SET search_path = %[1]s; %s", t.schema, schema)); err != nil {
		return nil, err
	}
	t.writers, err = t.connect(ctx, 2*runtime.NumCPU())
	if err != nil {
		return nil, err
	}
	t.readers, err = t.connect(ctx, 8*runtime.NumCPU())
	if err != nil {
		return nil, err
	}
	return t, nil
}

// connect turns off the plans that a table which began empty would otherwise be stuck with.
func (t *Table) connect(ctx context.Context, connections int) (*pgxpool.Pool, error) {
	return pgxpool.New(ctx, fmt.Sprintf("%s&search_path=%s&pool_max_conns=%d&enable_seqscan=off&enable_bitmapscan=off&plan_cache_mode=force_generic_plan",
		t.server.url, t.schema, connections))
}

// Appender returns a function, for one caller, that appends events and returns once they are durable.
func (t *Table) Appender() func(context.Context, []workload.Event) error {
	var streams pgtype.FlatArray[string]
	var payloads pgtype.FlatArray[[]byte]
	return func(ctx context.Context, events []workload.Event) (err error) {
		var head int64
		if len(events) == 1 {
			err = t.writers.QueryRow(ctx, "SELECT append_one($1, $2)", events[0].Stream, events[0].Payload).Scan(&head)
		} else {
			streams = streams[:0]
			payloads = payloads[:0]
			for _, event := range events {
				streams = append(streams, event.Stream)
				payloads = append(payloads, event.Payload)
			}
			err = t.writers.QueryRow(ctx, "SELECT append_batch($1, $2)", streams, payloads).Scan(&head)
		}
		if err == nil {
			t.acknowledged.Add(int64(len(events)))
		}
		return err
	}
}

// Len is the number of events appended.
func (t *Table) Len() uint64 { return uint64(t.acknowledged.Load()) }

// Read fetches event i, counting from 0, and returns the size of its payload.
func (t *Table) Read(ctx context.Context, i uint64) (size int, err error) {
	rows, err := t.readers.Query(ctx, "SELECT payload, hash, stream, recorded_at FROM audit WHERE seq = $1", int64(i)+1)
	if err != nil {
		return 0, err
	}
	for rows.Next() {
		size = len(rows.RawValues()[0])
	}
	return size, rows.Err()
}

// Verify recomputes every link from its payload, inside the server and on every core.
func (t *Table) Verify(ctx context.Context) error {
	total := t.acknowledged.Load()
	parts := int64(runtime.NumCPU())
	group, ctx := errgroup.WithContext(ctx)
	for part := range parts {
		group.Go(func() error {
			after := total * part / parts
			upto := total * (part + 1) / parts
			linked := int64(0)
			if err := t.readers.QueryRow(ctx, "SELECT count_linked($1, $2)", after, upto).Scan(&linked); err != nil {
				return err
			}
			if linked != upto-after {
				return fmt.Errorf("only %d of rows %d to %d are linked", linked, after+1, upto)
			}
			return nil
		})
	}
	return group.Wait()
}

// Bytes is the size of the table with its index, without the write-ahead log.
func (t *Table) Bytes(ctx context.Context) (size int64, err error) {
	err = t.readers.QueryRow(ctx, "SELECT pg_total_relation_size('audit')").Scan(&size)
	return size, err
}

// Vacuum sets the hint bits, which the first reads would otherwise pay for.
func (t *Table) Vacuum(ctx context.Context) error {
	_, err := t.writers.Exec(ctx, "VACUUM (FREEZE, ANALYZE) audit")
	return err
}

// Settle writes out what a run left in memory, and frees log segments for reuse.
func (t *Table) Settle(ctx context.Context) error {
	_, err := t.server.admin.Exec(ctx, "CHECKPOINT")
	return err
}

// Restart restarts the table's server, and connects the readers again.
func (t *Table) Restart(ctx context.Context) error {
	t.writers.Reset()
	t.readers.Reset()
	if err := t.server.restart(ctx); err != nil {
		return err
	}
	for range t.readers.Config().MaxConns {
		conn, err := t.readers.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}

// Dir holds the files of the table's server.
func (t *Table) Dir() string { return t.server.options.Dir }

// Close drops the table.
func (t *Table) Close(ctx context.Context) error {
	t.writers.Close()
	t.readers.Close()
	_, err := t.server.admin.Exec(ctx, "DROP SCHEMA "+t.schema+" CASCADE")
	return err
}
