package ledger

import "runtime"

// stepsPerTurn is well under a millisecond of planning or checking an erasure.
const stepsPerTurn = 256

// A Pace lets the calls that are waiting for a core go before a long job, which
// would keep its core for 10 ms at a time. On an idle daemon it costs nothing.
type Pace int

// Step counts the work on one entry or blob.
func (p *Pace) Step() {
	if *p++; *p%stepsPerTurn == 0 {
		runtime.Gosched()
	}
}
