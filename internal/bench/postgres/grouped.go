package postgres

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// groupedSchema adds what Lacuna keeps and looks up by. It leaves the first row, which only begins the chain, without them.
const groupedSchema = `
ALTER TABLE %[1]s.audit ADD id uuid UNIQUE, ADD subject text, ADD type text;
CREATE INDEX ON %[1]s.audit (stream);
CREATE INDEX ON %[1]s.audit (subject);`

var groupedColumns = []string{"seq", "recorded_at", "stream", "hash", "payload", "id", "subject", "type"}

// Grouped is a table that only this process writes. One goroutine gathers the
// callers that wait, chains their events, and sends them all in one COPY.
type Grouped struct {
	*Table
	waiting chan *submission
	stopped chan struct{}

	// The goroutine owns the end of the chain.
	seq  int64
	link [sha256.Size]byte
}

// A submission is one caller's events. The caller has hashed them and parsed their ids.
type submission struct {
	events  []workload.Event
	digests [][sha256.Size]byte
	ids     []pgtype.UUID
	done    chan error
}

// NewGrouped makes an empty table with a unique id, and with indexes by stream and by subject.
func (s *Server) NewGrouped(ctx context.Context) (*Grouped, error) {
	t, err := s.NewTable(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.admin.Exec(ctx, fmt.Sprintf(groupedSchema, t.schema)); err != nil {
		return nil, err
	}
	const mostCallers = 1024
	g := &Grouped{Table: t, waiting: make(chan *submission, mostCallers), stopped: make(chan struct{}), link: sha256.Sum256(nil)}
	go g.write(ctx)
	return g, nil
}

// Appender is that of [Table], for the goroutine to write.
func (g *Grouped) Appender() func(context.Context, []workload.Event) error {
	s := &submission{done: make(chan error, 1)}
	return func(_ context.Context, events []workload.Event) error {
		s.events = events
		s.digests = s.digests[:0]
		s.ids = s.ids[:0]
		for _, event := range events {
			id, err := uuid.Parse(event.ID)
			if err != nil {
				return err
			}
			s.ids = append(s.ids, pgtype.UUID{Bytes: id, Valid: true})
			s.digests = append(s.digests, sha256.Sum256(event.Payload))
		}
		g.waiting <- s
		return <-s.done
	}
}

func (g *Grouped) write(ctx context.Context) {
	defer close(g.stopped)
	for first := range g.waiting {
		group := []*submission{first}
		for len(g.waiting) > 0 {
			group = append(group, <-g.waiting)
		}
		err := g.copy(ctx, group)
		for _, s := range group {
			s.done <- err
		}
	}
}

func (g *Grouped) copy(ctx context.Context, group []*submission) error {
	seq := g.seq
	link := g.link
	now := pgtype.Timestamptz{Time: time.Now(), Valid: true}
	row := make([]any, 0, len(groupedColumns))
	i := 0
	nextRow := func() ([]any, error) {
		if i == len(group[0].events) {
			group = group[1:]
			i = 0
		}
		if len(group) == 0 {
			return nil, nil
		}
		s := group[0]
		e := &s.events[i]
		seq++
		link = sha256.Sum256(append(link[:], s.digests[i][:]...))
		row = append(row[:0], seq, &now, e.Stream, link[:], e.Payload, &s.ids[i], e.Subject, e.Type)
		i++
		return row, nil
	}
	count, err := g.writers.CopyFrom(ctx, pgx.Identifier{"audit"}, groupedColumns, pgx.CopyFromFunc(nextRow))
	if err != nil {
		return err
	}
	g.seq = seq
	g.link = link
	g.acknowledged.Add(count)
	return nil
}

// Close drops the table. No append may be under way.
func (g *Grouped) Close(ctx context.Context) error {
	close(g.waiting)
	<-g.stopped
	return g.Table.Close(ctx)
}
