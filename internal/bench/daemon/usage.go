package daemon

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/lacuna-ledger/lacuna/internal/bench/process"
)

// peak is the most anonymous memory that any one watched process was seen to hold.
type peak struct {
	mu    sync.Mutex
	bytes uint64
}

func (m *peak) watch(p *process.Process) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return // It has ended already.
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-p.Ended():
			return
		case <-time.After(pause):
		}
		if status, err := proc.NewStatus(); err == nil {
			m.mu.Lock()
			m.bytes = max(m.bytes, status.RssAnon)
			m.mu.Unlock()
		}
	}
}

// TakePeak returns the most anonymous memory that the daemon, or a command on
// its folder, has held since the last call.
func (d *Daemon) TakePeak() (bytes uint64) {
	d.memory.mu.Lock()
	defer d.memory.mu.Unlock()
	bytes = d.memory.bytes
	d.memory.bytes = 0
	return bytes
}

// CPU is the time used so far by the daemon and by all children that have ended.
func (d *Daemon) CPU() time.Duration {
	used := process.CPU(syscall.RUSAGE_CHILDREN)
	if !d.Serving() {
		return used
	}
	// An error means that the daemon has died, which its callers are about to report.
	proc, err := procfs.NewProc(d.process.PID())
	if err != nil {
		return used
	}
	stat, _ := proc.Stat()
	return used + time.Duration(stat.CPUTime()*float64(time.Second))
}

// Settle waits, no longer than Patience, until the daemon has done its background work.
func (d *Daemon) Settle(ctx context.Context) {
	const pause = 100 * time.Millisecond
	for range d.Patience / pause {
		before := d.CPU()
		time.Sleep(pause)
		if ctx.Err() != nil || d.CPU()-before < 15*time.Millisecond {
			return
		}
	}
}
