package cli

import (
	"fmt"
	"os"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/chain"
)

// signedCheckpoint returns the signed note in what `lacuna checkpoint` printed, with or without --json.
func signedCheckpoint(file []byte) (signed []byte, ok bool) {
	if gjson.ValidBytes(file) {
		if gjson.GetBytes(file, "entries").Exists() {
			return nil, false // a proof, whatever else it holds
		}
		file = []byte(gjson.GetBytes(file, "checkpoint").String())
	}
	_, err := chain.ReadCheckpoint(file)
	return file, err == nil
}

// readSince opens the file of `verify --since`.
func readSince(path, key string) (*chain.Checkpoint, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	signed, ok := signedCheckpoint(file)
	if !ok {
		return nil, fmt.Errorf("%s is not a checkpoint, such as `lacuna checkpoint` prints", path)
	}
	proved, err := chain.CheckCheckpoint(signed, []string{key})
	if err != nil {
		return nil, findingsf("%s: %w", path, err)
	}
	return &proved.Checkpoint, nil
}

type checkpointReport struct {
	OK           bool                `json:"ok"`
	Kind         string              `json:"kind"`
	Origin       string              `json:"origin"`
	Size         chain.Seq           `json:"size"`
	Root         hexBytes            `json:"root"`
	Key          string              `json:"key"`
	Cosignatures []chain.Cosignature `json:"cosignatures"`
	explanation
}

func (a *app) checkCheckpoint(o checkOptions, signed []byte) error {
	if o.receipt != "" || o.unpack != "" || o.originals != [3]string{} {
		return usagef("a checkpoint holds no entry, so it takes only --key and --witness; `lacuna prove` proves a fact")
	}
	proved, err := chain.CheckCheckpoint(signed, o.keys, o.witnesses...)
	if err != nil {
		return a.notProved(err)
	}
	r := checkpointReport{
		OK: true, Kind: "checkpoint", Origin: proved.Origin, Size: proved.Size, Root: proved.Root[:],
		Key: proved.Key, Cosignatures: proved.Cosignatures,
	}
	r.proves("The holder of the key signed a chain of %s with the root %x.", countEntries(r.Size), proved.Root[:])
	r.explainWitnesses("chain", r.Cosignatures)
	r.leavesOpen("What is in that chain, or that the ledger still extends it. `lacuna verify --since` checks that.")
	if a.json {
		return a.printJSON(r)
	}
	a.printf("OK: the checkpoint is of the ledger %s.\n", safe(r.Origin))
	a.printExplanation(r.explanation)
	return nil
}
