package auditcmd

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/personal"
)

// This file is what `check` does for a payload with personal fields.

// join sets what is left of the payload, if the file discloses its remainder and not the whole.
func (r *checkReport) join(d *chain.Disclosure) error {
	if d.Payload != nil {
		return nil
	}
	left, gaps, err := d.Joined(&r.entry.Fact)
	r.Remainder = string(left)
	r.gaps = gaps
	return err
}

// compareCut holds the disclosed pieces, and the cut that --personal describes, against a file that is the original payload.
// Once a part is erased, nothing else can show that the remainder was cut from that payload.
func (r *checkReport) compareCut(path string, pointers []string, salt []byte) error {
	if r.Remainder == "" && len(pointers) == 0 {
		return nil
	}
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if r.Remainder != "" && !fits(original, []byte(r.Remainder), r.gaps) {
		return fmt.Errorf("%s is the payload of fact %d, but the disclosed remainder and parts were not cut from it", path, r.Seq)
	}
	remainder := r.part("remainder")
	if len(pointers) > 0 {
		if err := r.cutAgain(original, pointers, salt); err != nil {
			return err
		}
	}
	remainder.Matches = path
	return nil
}

func (r *checkReport) cutAgain(original []byte, pointers []string, salt []byte) error {
	remainder := r.part("remainder")
	if remainder == nil {
		return fmt.Errorf("fact %d has no personal fields", r.Seq)
	}
	if remainder.opened != nil {
		salt = remainder.opened.Salt
	}
	if len(salt) != len(chain.Salt{}) {
		return cmdline.Usagef("--personal needs a --receipt that has the remainder_salt")
	}
	fields, err := personalFields(pointers)
	if err != nil {
		return err
	}
	cut, _, err := personal.Cut(original, fields)
	if err != nil {
		return cmdline.Usagef("--personal: %v", err)
	}
	if chain.Salt(salt).Claim(chain.DigestOf(cut)) != remainder.ref.Claim {
		return fmt.Errorf("the remainder of fact %d is not its payload less those values, "+
			"or --personal does not name people in the order of the fact's subjects", r.Seq)
	}
	return nil
}

// personalFields reads NAME=POINTER. A name only tells one person's values from another's.
func personalFields(texts []string) (fields []personal.Field, _ error) {
	var names []string
	for _, text := range texts {
		name, pointer, ok := strings.Cut(text, "=")
		if !ok {
			return nil, cmdline.Usagef("--personal %q is not NAME=POINTER", text)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		fields = append(fields, personal.Field{Pointer: pointer, Part: slices.Index(names, name)})
	}
	return fields, nil
}

// fits reports whether left is the original, byte for byte, but for one JSON value in each gap.
func fits(original, left []byte, gaps []chain.Gap) bool {
	from := 0
	for _, gap := range gaps {
		rest, same := bytes.CutPrefix(original, left[from:gap.Offset])
		decoder := jsontext.NewDecoder(bytes.NewReader(rest), jsontext.AllowInvalidUTF8(true))
		if !same || decoder.SkipValue() != nil {
			return false
		}
		original = rest[decoder.InputOffset():]
		from = gap.Offset + len("null")
	}
	return bytes.Equal(original, left[from:])
}

func (r *checkReport) explainPieces() {
	remainder := r.part("remainder")
	if remainder == nil {
		return
	}
	all := remainder.Disclosed
	for i, part := range r.entry.Fact.Parts {
		p := r.part(fmt.Sprint("part-", i+1))
		all = all && p.Disclosed
		switch {
		case p.Erasure != 0:
			r.proves("Erasure %d ordered %s erased, which had the values of subject-%d.", p.Erasure, p.Name, part.Subject+1)
		case remainder.Disclosed && !p.Disclosed:
			r.leavesOpen("Why %s is not disclosed. No erasure in the file lists it.", p.Name)
		}
	}
	if r.Remainder != "" {
		r.proves("The remainder and the disclosed parts are what the entry claims. They are shown with null for each value of another part.")
	}
	switch {
	case all:
		r.proves("The remainder and the parts give the payload, byte for byte.")
	case remainder.Matches != "":
		r.proves("The remainder was cut from the file %s.", remainder.Matches)
	case remainder.Disclosed:
		r.leavesOpen("That the remainder was cut from the payload that was appended. --receipt with --payload tests that.")
	}
}
