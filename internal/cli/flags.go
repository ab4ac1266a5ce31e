package cli

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A timeFlag takes RFC 3339, or a plain date, which is its midnight in UTC.
type timeFlag struct {
	// stamp is nil unless the flag was given.
	stamp *timestamppb.Timestamp
}

func (f *timeFlag) Type() string   { return "TIME" }
func (f *timeFlag) String() string { return formatTime(f.stamp) }

func (f *timeFlag) Set(text string) error {
	// RFC 3339 also allows lower case, and a space for the T.
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			f.stamp = timestamppb.New(t)
			return nil
		}
	}
	return errors.New("a time is a date, as in 2026-03-01, or RFC 3339 with its zone, as in 2026-03-01T09:30:00Z")
}

// formatTime gives RFC 3339 in UTC, and "" for nil.
func formatTime(stamp *timestamppb.Timestamp) string {
	if stamp == nil {
		return ""
	}
	return stamp.AsTime().Format(time.RFC3339Nano)
}

func parseSeq(text string) (uint64, error) {
	seq, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, usagef("%q is not a seq, which is a whole number from 0", text)
	}
	return seq, nil
}

// A seqsFlag takes seqs, repeated or with commas between them.
type seqsFlag []uint64

func (f *seqsFlag) Type() string   { return "SEQ" }
func (f *seqsFlag) String() string { return joinSeqs(*f) }

func (f *seqsFlag) Set(text string) error {
	for part := range strings.SplitSeq(text, ",") {
		seq, err := parseSeq(strings.TrimSpace(part))
		if err != nil {
			return err
		}
		*f = append(*f, seq)
	}
	return nil
}

func joinSeqs(seqs []uint64) string {
	texts := make([]string, len(seqs))
	for i, seq := range seqs {
		texts[i] = strconv.FormatUint(seq, 10)
	}
	return strings.Join(texts, ", ")
}

// refuseBlank refuses flags that were given their empty value, as by a shell
// variable that is not set. Ignoring one would widen a filter or drop a field.
func refuseBlank(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		f := cmd.Flags().Lookup(name)
		if list, ok := f.Value.(pflag.SliceValue); ok {
			if slices.Contains(list.GetSlice(), "") {
				return usagef("--%s cannot be empty", name)
			}
		} else if f.Changed && f.Value.String() == f.DefValue {
			return usagef("--%s cannot be %s", name, cmp.Or(f.DefValue, "empty"))
		}
	}
	return nil
}

// distinct returns each of a flag's values once, in the order given.
func distinct(values []string) []string {
	var kept []string
	for _, value := range values {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

// oneOrMany fills a request's pair of fields, such as subject and subjects. Several
// values all go in the second, so a daemon that does not know it refuses the call.
func oneOrMany(values []string) (one string, many []string) {
	values = distinct(values)
	if len(values) == 1 {
		return values[0], nil
	}
	return "", values
}

// registerSeqOrigin adds --origin to a command that acts on a remembered seq.
func registerSeqOrigin(cmd *cobra.Command, origin *string) {
	cmd.Flags().StringVar(origin, "origin", "", "the origin `O` that SEQ came with; refuse if a restore has lost that entry")
}

// checkFactOrigin is for a command in which only --fact takes seqs.
func checkFactOrigin(cmd *cobra.Command) error {
	if cmd.Flags().Changed("origin") && !cmd.Flags().Changed("fact") {
		return usagef("--origin says where the seqs of --fact came from, and goes only with that")
	}
	return refuseBlank(cmd, "origin")
}
