// Package auditcmd has the commands that verify a chain, and that make and check proofs and exports.
package auditcmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/hugeheap"
	"github.com/lacuna-ledger/lacuna/internal/restore"
)

type verifyOptions struct {
	deep, quick       bool
	trust, key, since string
	acceptRestores    cmdline.SeqsFlag
	witnesses         cmdline.WitnessesFlag
	cmdline.FolderFlags
	cmdline.StoreFlags
}

func VerifyCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var o verifyOptions
	cmd := &cobra.Command{
		Use:   "verify [PATH]",
		Short: "Recompute the chain, and replay its rules",
		Long: "Reads every entry, and checks its encoding, its link, the rules and the signed checkpoint.\n" +
			"Without PATH the entries come from the daemon. PATH is a stopped data folder, a snapshot\n" +
			"store or an export, and is only read. Exit status 3 means that something was found.\n\n" +
			"Whoever holds the signing key can write another chain that is just as sound. To catch\n" +
			"that, give --trust, and keep its file out of the operator's reach.",
		Example: `  lacuna verify --trust ledger.trust           # must extend what the last run saw
  lacuna verify --trust ledger.trust --quick   # reads only what is new
  lacuna verify --deep ./lacuna-data           # also opens every blob
  lacuna verify chain.export --key "$KEY"
  lacuna verify --since 2026-03-01.checkpoint --key "$KEY"`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.checkTarget(args); err != nil {
				return err
			}
			return verify(cmd.Context(), out, conn, o, args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.deep, "deep", false, "also check every blob, the keyring and the index")
	flags.StringVar(&o.trust, "trust", "", "`FILE` that records the key and checkpoint on first use, and that later runs must extend")
	flags.BoolVar(&o.quick, "quick", false, "read only the entries that the trust file has not seen, and replay no rules")
	flags.Var(&o.acceptRestores, "accept-restore", "carry --trust or --since across the restore that entry `SEQ` records")
	flags.StringVar(&o.key, "key", "", "the `KEY` that must have signed the chain")
	flags.StringVar(&o.since, "since", "", "`FILE` with a checkpoint that --key signed, and that the chain must extend")
	flags.Var(&o.witnesses, "witness", "the key of a witness that must have cosigned; may be repeated")
	o.FolderFlags.Register(cmd)
	o.StoreFlags.Register(cmd)
	cmd.MarkFlagsMutuallyExclusive("quick", "deep")
	cmd.MarkFlagsMutuallyExclusive("quick", "since")
	cmdline.RefuseBlank(cmd, "trust", "key", "since")
	return cmd
}

// checkTarget refuses keys that the run would not look at, and that the user would take for verified.
func (o verifyOptions) checkTarget(args []string) error {
	store := len(args) > 0 && restore.IsStore(args[0])
	if !store && (o.Keys != "" || o.Identity != "") {
		return cmdline.Usagef("--keys and --identity are for a snapshot store; for the keys of a data folder, give --keys-dir")
	}
	if o.KeysDir != "" && (store || len(args) == 0) {
		return cmdline.Usagef("--keys-dir is for a stopped data folder, given as PATH; for the keys half of a snapshot store, give --keys")
	}
	return nil
}

func (o verifyOptions) verifier() (v chain.Verifier, err error) {
	v = chain.Verifier{Quick: o.quick}
	for _, seq := range o.acceptRestores {
		v.AcceptRestores = append(v.AcceptRestores, chain.Seq(seq))
	}
	if o.key != "" {
		v.Key, err = parseKey(o.key)
		if err != nil {
			return v, err
		}
	}
	if o.since != "" {
		if o.key == "" {
			return v, cmdline.Usagef("--since needs --key, the key that signed that checkpoint")
		}
		v.Since, err = readSince(o.since, v.Key)
		if err != nil {
			return v, err
		}
	}
	if o.trust == "" {
		if o.quick || len(o.acceptRestores) > 0 && o.since == "" {
			return v, cmdline.Usagef("--quick needs --trust, and --accept-restore needs --trust or --since")
		}
		return v, nil
	}
	file, err := os.ReadFile(o.trust)
	if errors.Is(err, fs.ErrNotExist) {
		return v, nil
	} else if err != nil {
		return v, err
	}
	v.Trust, err = chain.ParseTrust(file)
	if err != nil {
		return v, fmt.Errorf("%s: %w; to begin anew, name a file that does not exist", o.trust, err)
	}
	return v, nil
}

func verify(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o verifyOptions, args []string) error {
	v, err := o.verifier()
	if err != nil {
		return err
	}
	defer holdBallast()()
	hugeheap.Ask()
	report := newVerifyReport(o, v)
	target, err := openTarget(ctx, out, conn, o, args)
	if damaged, ok := errors.AsType[unopenedError](err); ok {
		report.add(damaged.Finding)
		return concludeVerify(out, report)
	} else if err != nil {
		return err
	}
	if target.files != nil {
		defer target.files.Close()
	}
	if o.deep && target.deep == nil {
		return cmdline.Usagef("%s holds no content, so --deep has nothing to open; leave it out", args[0])
	}
	if len(o.witnesses) > 0 && target.unsignedTail {
		return cmdline.Usagef("%s keeps no cosignatures; --witness is for a daemon or an export", args[0])
	}
	summary, err := runVerifier(ctx, out, target, report)
	if err != nil {
		return err
	}
	report.summarize(summary)
	if summary.Findings == 0 {
		report.Cosignatures, err = chain.Cosignatures(target.checkpoint, summary.Key, o.witnesses...)
		if err != nil {
			report.add(chain.Finding{Seq: summary.Checkpoint.Size - 1, Damage: chain.DamageCheckpoint, Detail: err.Error()})
		}
	}
	if o.trust != "" && report.FindingCount == 0 {
		if err := (durable.Disk{}).WriteFile(o.trust, summary.Trust.Marshal()); err != nil {
			return fmt.Errorf("the chain is sound, but the trust file was not written: %w", err)
		}
	}
	return concludeVerify(out, report)
}

func runVerifier(ctx context.Context, out *terminal.Terminal, t *verifiable, report *verifyReport) (chain.Summary, error) {
	stated, _ := chain.ReadCheckpoint(t.checkpoint) // the verifier reports one that does not parse
	bar := out.Progress("verifying")
	defer bar.Close()
	v := report.verifier
	v.Report = report.add
	v.UnsignedTail = t.unsignedTail
	v.Progress = func(done chain.Seq) { bar.Set(done, stated.Size) }
	if !report.Deep && t.source != nil {
		return v.Verify(ctx, t.source)
	}
	summary, err := t.deep(ctx, v)
	report.Blobs = summary.Blobs
	report.byDaemon = t.byDaemon
	report.ofStore = t.source == nil
	report.NoKeysHalf = t.noKeysHalf
	return summary.Summary, err
}

func concludeVerify(out *terminal.Terminal, report *verifyReport) error {
	report.OK = report.FindingCount == 0
	if !out.JSON {
		printVerifyReport(out, report)
	} else if err := out.PrintJSON(report); err != nil {
		return err
	}
	if !report.OK {
		return cmdline.Findingsf("verification failed with %s", present.Counted(report.FindingCount, "finding"))
	}
	return nil
}

func parseKey(text string) (string, error) {
	key := strings.Trim(text, "\" \t\r\n")
	if err := chain.ValidateKey(key); err != nil {
		return "", cmdline.Usagef("--key: %w; `lacuna status` prints it", err)
	}
	return key, nil
}

// readSince opens the file of `verify --since`.
func readSince(path, key string) (*chain.Checkpoint, error) {
	file, err := readSaved(path)
	if err != nil {
		return nil, err
	}
	signed, ok := signedCheckpoint(file)
	if !ok {
		return nil, fmt.Errorf("%s is not a checkpoint, such as `lacuna checkpoint` prints", path)
	}
	proved, err := chain.CheckCheckpoint(signed, []string{key})
	if err != nil {
		return nil, cmdline.Findingsf("%s: %w", path, err)
	}
	return &proved.Checkpoint, nil
}
