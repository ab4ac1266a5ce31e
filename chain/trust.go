package chain

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	trustFamily = "lacuna-trust/"
	trustFormat = trustFamily + "1"
)

// Trust is what an auditor keeps of a chain that verified, to hold later runs to it.
type Trust struct {
	Format     string `json:"format"`
	Key        string `json:"key"`
	Checkpoint string `json:"checkpoint"`
	// RecordedAt and Edge, the roots of the complete subtrees, let a quick run go on from here.
	RecordedAt int64       `json:"recorded_at,string"`
	Edge       []tlog.Hash `json:"edge"`
	// Marks are ascending, closer together towards the end, and end with the last
	// entry. They locate a fork, and show how much of this chain a restore kept.
	Marks []Mark `json:"marks"`
}

// Mark is the hash of one entry, which stands for every entry up to it.
type Mark struct {
	Seq  Seq  `json:"seq"`
	Hash Hash `json:"hash"`
}

// isMark keeps four entries for each doubling of the distance from the end. What
// is a mark of a chain is one of every shorter chain, so a quick run needs no others.
func isMark(seq, size Seq) bool {
	return seq < size && (size-seq-1)>>bits.TrailingZeros64(uint64(seq)+1) < 8
}

// Size returns the number of entries that are trusted.
func (t *Trust) Size() Seq { return t.Marks[len(t.Marks)-1].Seq + 1 }

// Marshal returns the file.
func (t *Trust) Marshal() []byte {
	file, _ := json.MarshalIndent(t, "", " ") // no field can fail to encode
	return append(file, '\n')
}

// ParseTrust reads a file, and checks that its parts agree.
func ParseTrust(file []byte) (*Trust, error) {
	t := new(Trust)
	err := json.Unmarshal(file, t)
	if t.Format != trustFormat && strings.HasPrefix(t.Format, trustFamily) {
		return nil, fmt.Errorf("%w: the file has format %q, and this build reads %q", ErrUnsupported, t.Format, trustFormat)
	}
	if err != nil || t.Format != trustFormat {
		return nil, errors.New("not a trust file that `lacuna verify` wrote")
	}
	checkpoint, err := OpenCheckpoint([]byte(t.Checkpoint), t.Key)
	if err != nil {
		return nil, fmt.Errorf("the trust file is damaged: %w", err)
	}
	sound := len(t.Marks) > 0 && t.Size() == checkpoint.Size && len(t.Edge) == bits.OnesCount64(uint64(checkpoint.Size))
	for i := 1; i < len(t.Marks); i++ {
		sound = sound && t.Marks[i-1].Seq < t.Marks[i].Seq
	}
	if tree := (Tree{checkpoint.Size, t.Edge}); !sound || tree.Root() != checkpoint.Root {
		return nil, errors.New("the trust file is damaged: its hashes do not fit its checkpoint")
	}
	return t, nil
}
