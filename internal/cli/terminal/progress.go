package terminal

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A progressBar draws on stderr if that is a terminal. A failure to draw is ignored.
type progressBar struct{ bar *progressbar.ProgressBar }

// Progress returns a bar that counts entries, and learns their number from its first report.
func (t *Terminal) Progress(title string) progressBar { return t.newBar(title, -1, false) }

// ByteProgress returns a bar that counts bytes. A total of -1 is unknown.
func (t *Terminal) ByteProgress(title string, total int64) progressBar {
	return t.newBar(title, total, true)
}

func (t *Terminal) newBar(title string, total int64, inBytes bool) progressBar {
	w := io.Discard
	visible := isTerminal(t.Stderr) && total != 0
	if visible {
		w = t.Stderr
	}
	return progressBar{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(visible),
		progressbar.OptionSetDescription(Safe(title)), progressbar.OptionShowBytes(inBytes),
		progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

// Set never fills the bar, which therefore stays during the work that follows the last entry.
func (b progressBar) Set(done, all chain.Seq) {
	if b.bar.GetMax64() != int64(all) {
		b.bar.ChangeMax64(int64(all))
	}
	_ = b.bar.Set64(int64(min(done, all-1)))
}

func (b progressBar) Add(n int64) { _ = b.bar.Add64(n) }
func (b progressBar) Clear()      { _ = b.bar.Clear() }
func (b progressBar) Close()      { _ = b.bar.Close() }

// CountSeconds shows that a call which reports no progress is still running.
func (t *Terminal) CountSeconds(title string) (done func()) {
	bar := t.Progress(title)
	stop := make(chan struct{})
	tick := time.Tick(time.Second)
	go func() {
		for {
			select {
			case <-tick:
				bar.Add(1)
			case <-stop:
				return
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		bar.Close()
	}
}
