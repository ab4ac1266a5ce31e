package query

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	activityPeriods = 30
	week            = 7 * 24 * time.Hour
)

// activitySteps start on round times: time.Truncate counts from a Monday's midnight.
var activitySteps = []time.Duration{
	time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, 24 * time.Hour, week, 4 * week, 13 * week, 52 * week,
}

// Activity counts the facts in equal periods that together span the ledger's life.
func Activity(l *state.State) (*lacunav1.GetActivityResponse, error) {
	to := l.Size()
	first, err := l.Entry(0)
	if err != nil {
		return nil, err
	}
	now := l.Now()
	spans := func(step time.Duration) bool { return now.Sub(first.Time()) < step*(activityPeriods-1) }
	step := activitySteps[len(activitySteps)-1]
	if i := slices.IndexFunc(activitySteps, spans); i >= 0 {
		step = activitySteps[i]
	}
	periods := make([]*lacunav1.GetActivityResponse_Period, activityPeriods)
	start := now.Truncate(step)
	for i := range slices.Backward(periods) {
		var from chain.Seq
		if i > 0 && start.After(first.Time()) {
			from, err = l.SizeAt(start.Add(-1))
			if err != nil {
				return nil, err
			}
		}
		periods[i] = &lacunav1.GetActivityResponse_Period{Start: timestamppb.New(start)}
		from = min(from, to)
		periods[i].Facts, periods[i].Erased = l.Count(from, to)
		start = start.Add(-step)
		to = from
	}
	return &lacunav1.GetActivityResponse{Step: durationpb.New(step), Periods: periods}, nil
}
