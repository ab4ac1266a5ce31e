package cmdline

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A TimeFlag takes RFC 3339, or a plain date, which is its midnight in UTC.
type TimeFlag struct {
	// Stamp is nil unless the flag was given.
	Stamp *timestamppb.Timestamp
}

func (f *TimeFlag) Type() string   { return "TIME" }
func (f *TimeFlag) String() string { return terminal.FormatTime(f.Stamp) }

func (f *TimeFlag) Set(text string) error {
	// RFC 3339 also allows lower case, and a space for the T.
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			f.Stamp = timestamppb.New(t)
			return nil
		}
	}
	return errors.New("a time is a date, as in 2026-03-01, or RFC 3339 with its zone, as in 2026-03-01T09:30:00Z")
}

// A SeqsFlag takes seqs, repeated or with commas between them.
type SeqsFlag []uint64

func (f *SeqsFlag) Type() string          { return "SEQ" }
func (f *SeqsFlag) String() string        { return present.Seqs(*f) }
func (f *SeqsFlag) Set(text string) error { return appendParsed(f, text, parseSeq) }

// A RolesFlag takes roles, repeated or with commas between them.
type RolesFlag []lacunav1.Role

func (f *RolesFlag) Type() string          { return "ROLE" }
func (f *RolesFlag) String() string        { return strings.Join(auth.RolesOf(*f...).Names(), ",") }
func (f *RolesFlag) Set(text string) error { return appendParsed(f, text, lacunav1.ParseRole) }

// appendParsed adds to a list each of the values that text has between commas.
func appendParsed[List ~[]T, T any](list *List, text string, parse func(string) (T, error)) error {
	for part := range strings.SplitSeq(text, ",") {
		value, err := parse(strings.TrimSpace(part))
		if err != nil {
			return err
		}
		*list = append(*list, value)
	}
	return nil
}

// A WitnessesFlag takes the keys of witnesses.
type WitnessesFlag []note.Verifier

func (f *WitnessesFlag) Type() string { return "KEY" }

func (f *WitnessesFlag) String() string {
	var names []string
	for _, witness := range *f {
		names = append(names, witness.Name())
	}
	return strings.Join(names, ", ")
}

func (f *WitnessesFlag) Set(key string) error {
	verifier, err := chain.ParseWitness(strings.TrimSpace(key))
	if err != nil {
		return err
	}
	*f = append(*f, verifier)
	return nil
}

func parseSeq(text string) (uint64, error) {
	seq, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, Usagef("%q is not a seq, which is a whole number from 0", text)
	}
	return seq, nil
}
