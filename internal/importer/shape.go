package importer

import (
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/blake3"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A namer finds, during the first pass, what an input's default ids come from where that is not its name.
// The answer is a shape, which holds nothing that can be erased, and which different inputs may share.
type namer struct {
	in *input
	// For a pipe, this digests the permanent fields of its rows, so it tells nothing that the chain does not.
	shape *blake3.Hasher
	// For a file: its name without folder and extension, and whether that gives away a name in its rows.
	stem     string
	personal bool
}

func (p *Plan) newNamer(in *input) *namer {
	switch {
	case p.options.Mapping.IDFrom != "" || p.options.Source != "":
		return &namer{in: in}
	case in.info == nil:
		return &namer{in: in, shape: blake3.New()}
	}
	name := in.baseName()
	return &namer{in: in, stem: strings.TrimSuffix(name, filepath.Ext(name))}
}

func (n *namer) add(f *lacunav1.NewFact) {
	if n.stem != "" && !n.personal {
		n.personal = givesAway(n.stem, f)
	}
	if n.shape == nil {
		return
	}
	fmt.Fprintf(n.shape, "%q %d %d", f.GetType(), f.GetValidFrom().GetSeconds(), f.GetValidFrom().GetNanos())
	for _, key := range slices.Sorted(maps.Keys(f.GetLabels())) {
		fmt.Fprintf(n.shape, " %q %q", key, f.GetLabels()[key])
	}
	fmt.Fprintln(n.shape)
}

// finish gives the input its shape, if it needs one, and for now the first ids of that.
func (n *namer) finish() {
	in := n.in
	switch {
	case n.shape != nil:
		in.shape = hex.EncodeToString(n.shape.Sum(nil))
	case n.personal:
		in.namedPrefix = in.idPrefix
		in.shape = fmt.Sprintf("file %d %d", in.info.ModTime().UnixNano(), in.rows)
	default:
		return
	}
	in.idPrefix = shapePrefix(in.shape, 0)
}

// isKnownByRows reports whether only its rows can tell an input from another.
func (in *input) isKnownByRows() bool { return in.shape != "" }

// shapePrefix begins the ids of one of the inputs that have a shape. No file's name is empty, and no --source holds a NUL.
func shapePrefix(shape string, number int) string {
	return idPrefix(fmt.Sprintf("\x00%s\x00%d", shape, number))
}
