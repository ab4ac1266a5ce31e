// Package wide times every command, HTTP route and console page on two ledgers
// of different sizes, to find any that grows faster than its job.
package wide

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

const (
	// A constant job may take constantGrowth times as long on the larger ledger, plus noise, in milliseconds.
	constantGrowth, noise = 3, 2
	// A linear job may take linearGrowth times as long for each fact.
	linearGrowth = 2
)

// A probe is one call. In its text, {name} is a variable of the [Site].
type probe struct {
	// call is a command line, or a method and a path. It names the probe, and may end in a remark in brackets.
	call string
	// more is the rest of the command line, or the request's body.
	more string
	// want must match the answer, which begins with any Location header. Its named groups set variables.
	want string
	// save names a file in {dir} that takes the answer.
	save string
	// poll is a request that follows the call, and is repeated and timed with it while its answer holds busy.
	poll, busy string
	// facts and erased are how many the call appends and erases.
	facts, erased uint64

	// An endless answer is read until want matches. An offline call has the daemon stopped.
	linear, endless, offline, untimed bool
}

func (p probe) bare() string {
	call, _, _ := strings.Cut(p.call, " (")
	return call
}

// field matches a JSON key, and keeps its value in a variable.
func field(key, variable string) string {
	return fmt.Sprintf(`"%s":\s*"?(?P<%s>[^",}]+)`, key, variable)
}

// A section is probes that run in order, so each may use what those before it made.
type section struct {
	rounds int
	probes []probe
}

// A Script is all that is run on one pair of ledgers.
type Script []section

// Compare runs the script on both ledgers in turns, and judges each probe.
func (script Script) Compare(ctx context.Context, small, large *Site) (results []report.Result, _ error) {
	sizes := "at " + report.Figure(float64(small.Facts))
	for _, s := range script {
		runs := make([]map[string]report.Runs, len(s.probes))
		for i := range runs {
			runs[i] = map[string]report.Runs{}
		}
		for range s.rounds {
			for i, site := range []*Site{small, large} {
				if err := site.round(ctx, s.probes, []string{sizes, report.Lacuna}[i], runs); err != nil {
					return nil, err
				}
			}
		}
		for i, p := range s.probes {
			if !p.untimed {
				results = append(results, p.judge(runs[i], sizes, small.Facts, large.Facts))
			}
		}
	}
	return results, nil
}

func (s *Site) round(ctx context.Context, probes []probe, name string, runs []map[string]report.Runs) error {
	s.rounds++
	s.variables["n"] = fmt.Sprint(s.rounds)
	for i, p := range probes {
		took, err := s.time(ctx, p)
		if err != nil {
			return fmt.Errorf("%s, on %d facts: %w", p.call, s.Facts, err)
		}
		runs[i][name] = append(runs[i][name], took.Seconds()*1000)
		s.Appended += p.facts
		s.Erased += p.erased
		if p.linear {
			syscall.Sync() // What it wrote must not slow the syncs of the next.
		}
	}
	return nil
}

func (p probe) judge(runs map[string]report.Runs, smallName string, small, large uint64) report.Result {
	job := "constant"
	allowed := constantGrowth + noise/runs[smallName].Median()
	if p.linear {
		job = "linear"
		allowed = linearGrowth * float64(large) / float64(small)
	}
	result := report.Result{
		Row: p.call, Unit: "ms", LowerIsBetter: true, Own: true, Job: job, Facts: large,
		PeerName: smallName, Runs: runs, Must: &report.Target{Factor: allowed, Of: smallName},
	}
	result.Judge()
	return result
}

// keep checks an answer, and takes its variables.
func (s *Site) keep(want *regexp.Regexp, answer []byte) error {
	groups := want.FindSubmatch(answer)
	if groups == nil {
		return fmt.Errorf("want %s, got %s", want, excerpt(answer))
	}
	for i, name := range want.SubexpNames() {
		if name != "" {
			s.variables[name] = string(groups[i])
		}
	}
	return nil
}

func excerpt(answer []byte) string { return string(answer[:min(len(answer), 4096)]) }

func untimed(probes ...probe) []probe {
	probes = slices.Clone(probes)
	for i := range probes {
		probes[i].untimed = true
	}
	return probes
}
