package auditcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

type checkOptions struct {
	keys            []string
	witnesses       cmdline.WitnessesFlag
	receipt, unpack string
	// originals are the files to compare with the payload, view and projection.
	originals [3]string
	personal  []string
	// carrier is the receipt that the proof came in, if that also stands for --receipt.
	carrier *present.ReceiptJSON
}

var originalNames = [3]string{"payload", "view", "projection"}

func CheckCommand(out *terminal.Terminal) *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check FILE --key KEY",
		Short: "Verify a proof, a certificate or a checkpoint, offline",
		Long: "Verifies a file from `prove`, `certificate` or `checkpoint`, or a receipt that carries its proof,\n" +
			"and says what is proved and what is not. It needs no daemon. Exit status 3 means that it does not hold.\n\n" +
			"With the receipt of the append, it also tells whether a file is the fact's payload, view or\n" +
			"projection, even after they were erased.",
		Example: `  lacuna check 42.proof --key "$KEY"
  lacuna check 42.proof --key "$KEY" --receipt 42.receipt --view screen.html
  lacuna check 42.disclosed --key "$KEY" --unpack 42/`,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.keys, "key", nil, "the ledger's `KEY`, as status prints it; repeat it for the keys from before a restore")
	flags.Var(&o.witnesses, "witness", "the key of a witness that must have cosigned; may be repeated")
	flags.StringVar(&o.receipt, "receipt", "", "`FILE` with what append --json or the API answered, which has the salts")
	for i, name := range originalNames {
		flags.StringVar(&o.originals[i], name, "", "`FILE` that must be the fact's "+name)
	}
	flags.StringArrayVar(&o.personal, "personal", nil,
		"`NAME=POINTER` as at the append, in the order of the fact's subjects: the remainder must be --payload less these values")
	flags.StringVar(&o.unpack, "unpack", "", "write what is disclosed into the new folder `DIR`")
	cmdline.RefuseBlank(cmd, "receipt", "payload", "view", "projection", "unpack")
	return cmdline.WithOneArg(cmd, func(_ context.Context, path string) error {
		return check(out, o, path)
	})
}

func check(out *terminal.Terminal, o checkOptions, path string) (err error) {
	if len(o.keys) == 0 {
		return cmdline.Usagef("give the ledger's key with --key; `lacuna status` prints it, and a trust file holds it")
	}
	for i, key := range o.keys {
		o.keys[i], err = parseKey(key)
		if err != nil {
			return err
		}
	}
	if len(o.personal) > 0 && o.originals[0] == "" {
		return cmdline.Usagef("--personal needs --payload, the file that the values were cut from")
	}
	file, err := readProof(out, &o, path)
	if err != nil {
		return err
	}
	if signed, ok := signedCheckpoint(file); ok {
		return checkCheckpoint(out, o, signed)
	}
	report, err := o.examine(file)
	if err == nil {
		return concludeCheck(out, o, report)
	}
	if errors.Is(err, chain.ErrNotProof) {
		return fmt.Errorf("%s: %w", path, err)
	}
	// Whatever is not the fault of the command line, the disk or a file's format is the proof's.
	unreadable := errors.As(err, new(*fs.PathError)) || errors.Is(err, chain.ErrUnsupported) || errors.Is(err, errNotReceipts)
	if unreadable || errors.As(err, new(cmdline.UsageError)) {
		return err
	}
	return notProved(out, err)
}

func notProved(out *terminal.Terminal, err error) error {
	if out.JSON {
		_ = out.PrintJSON(struct { // stdout keeps its error
			OK      bool   `json:"ok"`
			Finding string `json:"finding"`
		}{false, err.Error()})
	}
	return cmdline.Findingsf("NOT PROVED: %w", err)
}

// readProof reads a proof, or takes it out of a receipt, which then also gives the salts.
func readProof(out *terminal.Terminal, o *checkOptions, path string) ([]byte, error) {
	file, err := readSavedOrStdin(out.Stdin, path)
	if err != nil || isProof(file) {
		return file, err
	}
	if inner, ok := fileInAnswer(file); ok {
		return inner, nil
	}
	var receipts []present.ReceiptJSON
	for receipt, err := range receiptsIn(bytes.NewReader(file)) {
		if err != nil {
			break
		}
		receipts = append(receipts, receipt)
	}
	if len(receipts) == 0 {
		return file, nil
	}
	if len(receipts) > 1 {
		return nil, cmdline.Usagef("%s holds %d receipts; give the proof of one, and this file as --receipt", path, len(receipts))
	}
	receipt := receipts[0]
	if receipt.Proof == "" {
		return nil, cmdline.Usagef("%s is a receipt that carries no proof; get one with `lacuna prove %d`, and give this file as --receipt",
			path, receipt.Seq)
	}
	if o.receipt == "" {
		o.receipt = path
		o.carrier = &receipt
	}
	return []byte(receipt.Proof), nil
}

func (o checkOptions) examine(file []byte) (*checkReport, error) {
	proof, err := chain.ParseProof(file)
	if err != nil {
		return nil, err
	}
	proved, err := proof.Check(o.keys, o.witnesses...)
	if err != nil {
		return nil, err
	}
	r := newCheckReport(proof, proved)
	if proof.Disclosure != nil {
		signer, err := proof.Disclosure.Check(proved)
		if err != nil {
			return nil, err
		}
		r.Signer = terminal.HexBytes(signer)
		if err := r.join(proof.Disclosure); err != nil {
			return nil, err
		}
	} else if o.unpack != "" {
		return nil, cmdline.Usagef("--unpack: the file discloses nothing; `lacuna prove --disclose` writes one that does")
	}
	if proof.Certificate {
		r.Certificate, err = checkCertificate(proved)
		if err != nil {
			return nil, err
		}
	}
	return r, o.compare(r)
}

// compare holds the receipt and the originals against the proved entry.
func (o checkOptions) compare(r *checkReport) error {
	if (o.receipt != "" || o.originals != [3]string{}) && !r.entry.IsFact() {
		return fmt.Errorf("entry %d is not a fact, so it has no receipt or content; `lacuna prove` proves a fact, erased or not", r.Seq)
	}
	var salts [3]terminal.HexBytes
	var remainderSalt []byte
	if o.receipt != "" {
		receipt, err := o.receiptOf(r)
		if err != nil {
			return err
		}
		differs := func(given terminal.HexBytes, proved []byte) bool {
			return len(given) > 0 && !bytes.Equal(given, proved)
		}
		if differs(receipt.Hash, r.Hash) || differs(receipt.Claim, r.entry.Fact.Payload.Claim[:]) {
			return fmt.Errorf("the receipt is of another entry than the one that is proved as seq %d", r.Seq)
		}
		salts = [3]terminal.HexBytes{receipt.Salt, receipt.ViewSalt, receipt.ProjectionSalt}
		remainderSalt = receipt.RemainderSalt
	}
	for i, path := range o.originals {
		if path != "" {
			if err := r.compare(originalNames[i], path, salts[i], o.receipt != ""); err != nil {
				return err
			}
		}
	}
	if payload := o.originals[0]; payload != "" {
		return r.compareCut(payload, o.personal, remainderSalt)
	}
	return nil
}

func (o checkOptions) receiptOf(r *checkReport) (present.ReceiptJSON, error) {
	if o.carrier != nil {
		return *o.carrier, nil
	}
	return readReceiptOf(o.receipt, uint64(r.Seq), r.Hash)
}

func (r *checkReport) compare(name, path string, salt []byte, receipt bool) error {
	p := r.part(name)
	switch {
	case p == nil:
		return fmt.Errorf("fact %d has no %s", r.Seq, name)
	case !receipt && p.opened != nil:
		salt = p.opened.Salt
	case !receipt:
		return cmdline.Usagef("--%s needs --receipt: without the salt in it, nobody can test content against a claim", name)
	case len(salt) != len(chain.Salt{}):
		return fmt.Errorf("the receipt has no salt for the %s", name)
	}
	if fingerprint, err := chain.ParseFingerprint(path); err == nil {
		if !p.ref.MatchesFingerprint(chain.Salt(salt), fingerprint) {
			return fmt.Errorf("%s is not a digest that was given as the %s of fact %d", path, name, r.Seq)
		}
		p.Matches = path
		p.byDigest = true
		return nil
	}
	original, err := os.Open(path)
	if err != nil {
		return err
	}
	defer original.Close()
	same, err := p.ref.Matches(chain.Salt(salt), original)
	if err != nil {
		return err
	}
	if !same {
		return fmt.Errorf("%s is not the %s of fact %d: it does not match the claim under this salt", path, name, r.Seq)
	}
	p.Matches = path
	return nil
}

func concludeCheck(out *terminal.Terminal, o checkOptions, r *checkReport) error {
	if o.unpack != "" {
		if err := r.unpack(o.unpack); err != nil {
			return fmt.Errorf("the proof holds, but was not unpacked: %w", err)
		}
	}
	r.explain()
	if out.JSON {
		return out.PrintJSON(r)
	}
	if r.Certificate != nil {
		out.Printf("OK: the certificate is from the ledger %s.\n\n", terminal.Safe(r.Origin))
		out.Printf("Certificate of erasure %d\n", r.Certificate.Erasure)
		if r.Certificate.Warning != "" {
			out.Printf("%s\n", r.Certificate.Warning)
		}
		out.PrintTable(r.Certificate.rows().Indented())
		out.Printf("Where the guarantee ends\n  %s\n", strings.Join(r.Certificate.Limits, "\n  "))
	} else if err := printProvedEntry(out, r); err != nil {
		return err
	}
	printExplanation(out, r.explanation)
	return nil
}

// unpack takes no file name from the proof, and overwrites nothing.
func (r *checkReport) unpack(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		return errors.Join(err, fmt.Errorf("%s must be new or empty", dir))
	}
	for i, p := range r.Parts {
		if !p.Disclosed {
			continue
		}
		path := filepath.Join(dir, p.Name)
		if p.DigestOnly {
			path += ".digest"
		}
		if err := os.WriteFile(path, p.opened.Content, 0o600); err != nil {
			return err
		}
		r.Parts[i].File = path
	}
	if r.Remainder == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, "payload.left"), []byte(r.Remainder), 0o600)
}

func checkCheckpoint(out *terminal.Terminal, o checkOptions, signed []byte) error {
	if o.receipt != "" || o.unpack != "" || o.originals != [3]string{} {
		return cmdline.Usagef("a checkpoint holds no entry, so it takes only --key and --witness; `lacuna prove` proves a fact")
	}
	proved, err := chain.CheckCheckpoint(signed, o.keys, o.witnesses...)
	if err != nil {
		return notProved(out, err)
	}
	r := checkpointReport{
		OK: true, Kind: "checkpoint", Origin: proved.Origin, Size: proved.Size, Root: proved.Root[:],
		Key: proved.Key, Cosignatures: proved.Cosignatures,
	}
	r.proves("The holder of the key signed a chain of %s with the root %x.", present.Entries(r.Size), proved.Root[:])
	r.explainWitnesses("chain", r.Cosignatures)
	r.leavesOpen("What is in that chain, or that the ledger still extends it. `lacuna verify --since` checks that.")
	if out.JSON {
		return out.PrintJSON(r)
	}
	out.Printf("OK: the checkpoint is of the ledger %s.\n", terminal.Safe(r.Origin))
	printExplanation(out, r.explanation)
	return nil
}
