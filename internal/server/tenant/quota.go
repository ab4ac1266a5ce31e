package tenant

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

const (
	// A tenant's folders are measured once in longestMeasurePause, and more often while it writes close to its quota.
	shortestMeasurePause = 100 * time.Millisecond
	longestMeasurePause  = time.Minute
	// fastestWrites, in bytes a second, says how soon the room that is left could be gone.
	fastestWrites = 1 << 30
)

var (
	overQuota     = Trouble{"over_quota", "the tenant has used its disk quota, so new facts and uploads are refused"}
	measureFailed = Trouble{"disk_use", "the tenant's folders cannot be measured, so its quota goes by an older figure"}
)

// A quota knows how much of the disk a tenant takes.
type quota struct {
	limit   int64 // 0 for none
	folders []string
	used    atomic.Int64
	// asked is set if something was to be written since the last measure.
	asked      atomic.Bool
	measuredAt time.Time
}

// startQuota measures before the first call, so that a restart gives no room.
func (s *Set) startQuota(t *Tenant) {
	t.quota.limit = int64(t.config.Limits.Disk)
	t.quota.folders = []string{s.Dir.TenantDir(t.Name), s.Dir.KeysDir(t.Name)}
	if t.quota.limit > 0 {
		t.report(measureFailed, t.quota.measure())
	}
	t.repeat(measureFailed, t.quota.measureIfDue)
}

func (q *quota) measure() error {
	var total int64
	for _, folder := range q.folders {
		used, err := durable.Used(folder)
		if err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
		total += used
	}
	q.used.Store(total)
	q.measuredAt = time.Now()
	return nil
}

func (q *quota) measureIfDue(context.Context) (pause time.Duration, err error) {
	began := time.Now()
	age := began.Sub(q.measuredAt)
	// While the quota is spent, an erasure may make room at any time.
	if q.asked.Swap(false) || age >= longestMeasurePause || q.spent() != nil && age >= time.Second {
		err = q.measure()
		q.asked.CompareAndSwap(false, err != nil)
	}
	if q.limit == 0 {
		return longestMeasurePause, err
	}
	untilFull := min(float64(q.limit-q.used.Load())/fastestWrites, longestMeasurePause.Seconds())
	// A tenant with very many files is measured for a tenth of the time at most.
	return max(time.Duration(untilFull*float64(time.Second)), shortestMeasurePause, 10*time.Since(began)), err
}

// admit comes before new content is written.
func (q *quota) admit() error {
	if q.limit > 0 && !q.asked.Load() {
		q.asked.Store(true)
	}
	return q.spent()
}

func (q *quota) spent() error {
	used := q.used.Load()
	if q.limit == 0 || used < q.limit {
		return nil
	}
	return fmt.Errorf("%w for this tenant: it takes %s, and its limits.disk is %s; reads and erasure go on",
		fault.ErrDiskFull, humanize.IBytes(uint64(used)), humanize.IBytes(uint64(q.limit)))
}

// WithinQuota returns a writer that fails once the tenant's quota is spent, since one upload may be larger than all of it.
func (t *Tenant) WithinQuota(w io.Writer) io.Writer { return quotaWriter{w, &t.quota} }

type quotaWriter struct {
	to    io.Writer
	quota *quota
}

func (w quotaWriter) Write(p []byte) (int, error) {
	if err := w.quota.admit(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}
