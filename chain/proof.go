package chain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/transparency-dev/formats/proof"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	proofFamily = "lacuna-proof/"
	proofFormat = proofFamily + "1"
)

// ErrNotProof reports a file that is no proof at all, as opposed to one that fails.
var ErrNotProof = errors.New("not a Lacuna proof or certificate")

// Proof is a self-contained file that proves some entries under one checkpoint.
type Proof struct {
	Format string `json:"format"`
	// Origin repeats the checkpoint's, so that a program finds it beside the seqs. It may be empty.
	Origin string `json:"origin,omitempty"`
	// Certificate asks for the entries to be read as an erasure, its completion
	// and perhaps a rotation. Nothing signs it, so it decides only what is checked.
	Certificate bool `json:"certificate,omitempty"`
	// Entries begins with the entry that the proof is about.
	Entries []Inclusion `json:"entries"`
	// StreamName opens the name of the first entry's stream, if that is a blob and is retained.
	StreamName *Opened `json:"stream_name,omitempty"`
	// StreamNameUnread is the daemon's unsigned word that it could not read that name.
	StreamNameUnread bool `json:"stream_name_unread,omitempty"`
	// Disclosure opens the blobs of the first entry.
	Disclosure *Disclosure `json:"disclosure,omitempty"`
}

// Inclusion is an encoded entry and the C2SP tlog-proof that has it as a leaf.
type Inclusion struct {
	Entry     []byte `json:"entry"`
	TLogProof string `json:"tlog_proof"`
}

// NewProof returns a proof of no entries yet.
func NewProof() *Proof { return &Proof{Format: proofFormat} }

// Add proves one more entry under a signed checkpoint of size entries.
func (p *Proof) Add(seq Seq, encoded, signed []byte, size Seq, hashes tlog.HashReader) error {
	path, err := tlog.ProveRecord(int64(size), int64(seq), hashes)
	if err != nil {
		return fmt.Errorf("prove entry %d: %w", seq, err)
	}
	p.AddPath(seq, encoded, signed, path)
	return nil
}

// AddPath is Add for a caller that has the entry's path in the tree.
func (p *Proof) AddPath(seq Seq, encoded, signed []byte, path tlog.RecordProof) {
	text := proof.TLogProof{Index: uint64(seq), Checkpoint: signed, Hashes: make([][tlog.HashSize]byte, len(path))}
	for i, hash := range path {
		text.Hashes[i] = hash
	}
	p.Entries = append(p.Entries, Inclusion{bytes.Clone(encoded), string(text.Marshal())})
}

// Marshal returns the file: one line of JSON.
func (p *Proof) Marshal() []byte {
	labelled := *p
	if len(p.Entries) > 0 {
		// In a tlog-proof the checkpoint follows the first empty line.
		_, checkpoint, _ := strings.Cut(p.Entries[0].TLogProof, "\n\n")
		labelled.Origin, _, _ = strings.Cut(checkpoint, "\n")
	}
	file, _ := json.Marshal(labelled) // every field is a string, bytes or a boolean
	return append(file, '\n')
}

// ParseProof reads a file and checks nothing that it says.
func ParseProof(file []byte) (*Proof, error) {
	p := new(Proof)
	err := json.Unmarshal(file, p)
	switch {
	case p.Format != proofFormat && strings.HasPrefix(p.Format, proofFamily):
		return nil, fmt.Errorf("%w: the file has format %q, and this build reads %q", ErrUnsupported, p.Format, proofFormat)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNotProof, err)
	case p.Format != proofFormat || len(p.Entries) == 0:
		return nil, ErrNotProof
	}
	return p, nil
}

// Proved is what a proof shows.
type Proved struct {
	Checkpoint
	// Key is the key that signed the checkpoint.
	Key          string
	Cosignatures []Cosignature
	// Entries are in the order of the file, each valid and in the checkpoint's tree.
	Entries []*Entry
	// Stream is the name of the first entry's stream, or "" if neither the entry nor the file has it.
	Stream string
}

// Check verifies that one of the keys signed the checkpoint, that each witness
// cosigned it, that each entry is in its tree, and the name of the stream. A ledger has more than one
// key once it has been restored. [Disclosure.Check] checks what is disclosed.
func (p *Proof) Check(keys []string, witnesses ...note.Verifier) (*Proved, error) {
	var proved *Proved
	var signed []byte
	for _, inclusion := range p.Entries {
		var path proof.TLogProof
		err := path.Unmarshal([]byte(inclusion.TLogProof))
		if err != nil {
			return nil, err
		}
		if proved == nil {
			signed = path.Checkpoint
			proved, err = CheckCheckpoint(signed, keys, witnesses...)
			if err != nil {
				return nil, err
			}
		} else if !bytes.Equal(signed, path.Checkpoint) {
			return nil, errors.New("the entries are not proved under one checkpoint")
		}
		e, err := proved.include(inclusion.Entry, path)
		if err != nil {
			return nil, err
		}
		proved.Entries = append(proved.Entries, e)
	}
	if proved == nil {
		return nil, ErrNotProof
	}
	if p.Origin != "" && p.Origin != proved.Origin {
		return nil, errors.New("the file names another origin than its checkpoint does")
	}
	stream, err := p.streamOf(&proved.Entries[0].Fact)
	if err != nil {
		return nil, err
	}
	proved.Stream = stream
	return proved, nil
}

func (p *Proof) streamOf(f *Fact) (string, error) {
	if p.StreamName == nil {
		return f.Stream, nil
	}
	// A name with a line feed in it could make one statement read as another.
	text := string(p.StreamName.Content)
	if !p.StreamName.opens(f.StreamName) || ValidateText("stream", text) != nil {
		return "", errors.New("the name of the stream is not what the entry claims, or is not a text")
	}
	return text, nil
}

// CheckCheckpoint verifies that one of the keys signed a checkpoint, and that each witness cosigned it.
func CheckCheckpoint(signed []byte, keys []string, witnesses ...note.Verifier) (p *Proved, err error) {
	origin, _, _ := strings.Cut(string(signed), "\n")
	i := slices.IndexFunc(keys, func(key string) bool { return OriginOf(key) == origin })
	if i < 0 {
		return nil, fmt.Errorf("the checkpoint is of the origin %q, and the key is not: "+
			"it is from another ledger, or from the other side of a restore", origin)
	}
	p = &Proved{Key: keys[i]}
	p.Checkpoint, err = OpenCheckpoint(signed, p.Key)
	if err != nil {
		return nil, err
	}
	p.Cosignatures, err = Cosignatures(signed, p.Key, witnesses...)
	return p, err
}

func (c Checkpoint) include(encoded []byte, path proof.TLogProof) (*Entry, error) {
	hashes := make(tlog.RecordProof, len(path.Hashes))
	for i, hash := range path.Hashes {
		hashes[i] = hash
	}
	seq := Seq(path.Index)
	if seq >= c.Size || tlog.CheckRecord(hashes, int64(c.Size), c.Root, int64(seq), tlog.RecordHash(encoded)) != nil {
		return nil, fmt.Errorf("the entry given as seq %d is not in the tree that was signed", seq)
	}
	e, err := Decode(encoded)
	if err == nil {
		err = e.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("entry %d: %w", seq, err)
	}
	if e.Seq != seq {
		return nil, fmt.Errorf("the entry at place %d of the tree says that it is entry %d", seq, e.Seq)
	}
	return e, nil
}
