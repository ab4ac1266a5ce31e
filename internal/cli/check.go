package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
)

type checkOptions struct {
	keys            []string
	witnesses       witnessesFlag
	receipt, unpack string
	// originals are the files to compare with the payload, view and projection.
	originals [3]string
}

var originalNames = [3]string{"payload", "view", "projection"}

func (a *app) checkCommand() *cobra.Command {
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
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "receipt", "payload", "view", "projection", "unpack"); err != nil {
				return err
			}
			return a.check(o, args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.keys, "key", nil, "the ledger's `KEY`, as status prints it; repeat it for the keys from before a restore")
	flags.Var(&o.witnesses, "witness", "the key of a witness that must have cosigned; may be repeated")
	flags.StringVar(&o.receipt, "receipt", "", "`FILE` with what append --json printed, which has the salts")
	for i, name := range originalNames {
		flags.StringVar(&o.originals[i], name, "", "`FILE` that must be the fact's "+name)
	}
	flags.StringVar(&o.unpack, "unpack", "", "write what is disclosed into the new folder `DIR`")
	_ = cmd.MarkFlagRequired("key")
	return cmd
}

func (a *app) check(o checkOptions, path string) (err error) {
	for i, key := range o.keys {
		if o.keys[i], err = parseKey(key); err != nil {
			return err
		}
	}
	file, err := a.readProof(&o, path)
	if err != nil {
		return err
	}
	if signed, ok := signedCheckpoint(file); ok {
		return a.checkCheckpoint(o, signed)
	}
	report, err := o.examine(file)
	if err == nil {
		return a.concludeCheck(o, report)
	}
	if errors.Is(err, chain.ErrNotProof) {
		return fmt.Errorf("%s: %w", path, err)
	}
	// Whatever is not the fault of the command line, the disk or a file's format is the proof's.
	unreadable := errors.As(err, new(*fs.PathError)) || errors.Is(err, chain.ErrUnsupported) || errors.Is(err, errNotReceipts)
	if unreadable || errors.As(err, new(usageError)) {
		return err
	}
	return a.notProved(err)
}

func (a *app) notProved(err error) error {
	if a.json {
		_ = a.printJSON(struct { // stdout keeps its error
			OK      bool   `json:"ok"`
			Finding string `json:"finding"`
		}{false, err.Error()})
	}
	return findingsf("NOT PROVED: %w", err)
}

// readProof reads a proof, or takes it out of a receipt, which then also gives the salts.
func (a *app) readProof(o *checkOptions, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(a.stdin)
	}
	file, err := os.ReadFile(path)
	var receipt receiptJSON
	if err != nil || json.Unmarshal(file, &receipt) != nil || len(receipt.Hash) == 0 {
		return file, err
	}
	if receipt.Proof == "" {
		return nil, usagef("%s is a receipt that carries no proof; get one with `lacuna prove %d`, and give this file as --receipt", path, receipt.Seq)
	}
	if o.receipt == "" {
		o.receipt = path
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
		r.Signer = hexBytes(signer)
	} else if o.unpack != "" {
		return nil, usagef("--unpack: the file discloses nothing; `lacuna prove --disclose` writes one that does")
	}
	if proof.Certificate {
		certificate, err := checkCertificate(proved)
		if err != nil {
			return nil, err
		}
		r.Certificate = &certificate
	}
	return r, o.compare(r)
}

// compare holds the receipt and the originals against the proved entry.
func (o checkOptions) compare(r *checkReport) error {
	if (o.receipt != "" || o.originals != [3]string{}) && !r.entry.IsFact() {
		return fmt.Errorf("entry %d is not a fact, so it has no receipt or content; `lacuna prove` proves a fact, erased or not", r.Seq)
	}
	var salts [3]hexBytes
	if o.receipt != "" {
		receipt, err := readReceiptOf(o.receipt, uint64(r.Seq), r.Hash)
		if err != nil {
			return err
		}
		differs := func(given hexBytes, proved []byte) bool { return len(given) > 0 && !bytes.Equal(given, proved) }
		if differs(receipt.Hash, r.Hash) || differs(receipt.Claim, r.entry.Fact.Payload.Claim[:]) {
			return fmt.Errorf("the receipt is of another entry than the one that is proved as seq %d", r.Seq)
		}
		salts = [3]hexBytes{receipt.Salt, receipt.ViewSalt, receipt.ProjectionSalt}
	}
	for i, path := range o.originals {
		if path != "" {
			if err := r.compare(originalNames[i], path, salts[i], o.receipt != ""); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *checkReport) compare(name, path string, salt []byte, receipt bool) error {
	p := r.part(name)
	switch {
	case p == nil:
		return fmt.Errorf("fact %d has no %s", r.Seq, name)
	case !receipt && p.opened != nil:
		salt = p.opened.Salt
	case !receipt:
		return usagef("--%s needs --receipt: without the salt in it, nobody can test content against a claim", name)
	case len(salt) != len(chain.Salt{}):
		return fmt.Errorf("the receipt has no salt for the %s", name)
	}
	if fingerprint, err := chain.ParseFingerprint(path); err == nil {
		if !p.ref.MatchesFingerprint(chain.Salt(salt), fingerprint) {
			return fmt.Errorf("%s is not a digest that was given as the %s of fact %d", path, name, r.Seq)
		}
		p.Matches, p.byDigest = path, true
		return nil
	}
	original, err := os.Open(path)
	if err != nil {
		return err
	}
	defer original.Close()
	if same, err := p.ref.Matches(chain.Salt(salt), original); err != nil {
		return err
	} else if !same {
		return fmt.Errorf("%s is not the %s of fact %d: it does not match the claim under this salt", path, name, r.Seq)
	}
	p.Matches = path
	return nil
}

func (a *app) concludeCheck(o checkOptions, r *checkReport) error {
	if o.unpack != "" {
		if err := r.unpack(o.unpack); err != nil {
			return fmt.Errorf("the proof holds, but was not unpacked: %w", err)
		}
	}
	if r.explain(); a.json {
		return a.printJSON(r)
	}
	return a.printCheckReport(r)
}

// unpack takes no file name from the proof, and overwrites nothing.
func (r *checkReport) unpack(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if present, err := os.ReadDir(dir); err != nil || len(present) > 0 {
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
	return nil
}
