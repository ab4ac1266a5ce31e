package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

type verifyOptions struct {
	deep, quick       bool
	trust, key, since string
	acceptRestores    seqsFlag
	witnesses         witnessesFlag
	folderFlags
	storeFlags
}

func (a *app) verifyCommand() *cobra.Command {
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
			if err := refuseBlank(cmd, "trust", "key", "since"); err != nil {
				return err
			}
			if err := o.checkTarget(args); err != nil {
				return err
			}
			return a.verify(cmd.Context(), o, args)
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
	o.folderFlags.register(cmd)
	o.storeFlags.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("quick", "deep")
	cmd.MarkFlagsMutuallyExclusive("quick", "since")
	return cmd
}

// checkTarget refuses keys that the run would not look at, and that the user would take for verified.
func (o verifyOptions) checkTarget(args []string) error {
	store := len(args) > 0 && snapshot.IsStore(args[0])
	if !store && (o.keys != "" || o.identity != "") {
		return usagef("--keys and --identity are for a snapshot store; for the keys of a data folder, give --keys-dir")
	}
	if o.keysDir != "" && (store || len(args) == 0) {
		return usagef("--keys-dir is for a stopped data folder, given as PATH; for the keys half of a snapshot store, give --keys")
	}
	return nil
}

func (o verifyOptions) verifier() (v chain.Verifier, err error) {
	v = chain.Verifier{Quick: o.quick}
	for _, seq := range o.acceptRestores {
		v.AcceptRestores = append(v.AcceptRestores, chain.Seq(seq))
	}
	if o.key != "" {
		if v.Key, err = parseKey(o.key); err != nil {
			return v, err
		}
	}
	if o.since != "" {
		if o.key == "" {
			return v, usagef("--since needs --key, the key that signed that checkpoint")
		}
		if v.Since, err = readSince(o.since, v.Key); err != nil {
			return v, err
		}
	}
	if o.trust == "" {
		if o.quick || len(o.acceptRestores) > 0 && o.since == "" {
			return v, usagef("--quick needs --trust, and --accept-restore needs --trust or --since")
		}
		return v, nil
	}
	file, err := os.ReadFile(o.trust)
	if errors.Is(err, fs.ErrNotExist) {
		return v, nil
	} else if err != nil {
		return v, err
	}
	if v.Trust, err = chain.ParseTrust(file); err != nil {
		return v, fmt.Errorf("%s: %w; to begin anew, name a file that does not exist", o.trust, err)
	}
	return v, nil
}

func (a *app) verify(ctx context.Context, o verifyOptions, args []string) error {
	v, err := o.verifier()
	if err != nil {
		return err
	}
	report := newVerifyReport(o, v)
	target, err := a.openTarget(ctx, o, args)
	if damaged, ok := errors.AsType[unopenedError](err); ok {
		report.add(damaged.Finding)
		return a.concludeVerify(report)
	} else if err != nil {
		return err
	}
	defer target.close()
	if o.deep && target.deep == nil {
		return usagef("%s holds no content, so --deep has nothing to open; leave it out", args[0])
	}
	if len(o.witnesses) > 0 && target.unsignedTail {
		return usagef("%s keeps no cosignatures; --witness is for a daemon or an export", args[0])
	}
	summary, err := a.runVerifier(ctx, v, target, report)
	if err != nil {
		return err
	}
	report.summarize(summary)
	if summary.Findings == 0 {
		if report.Cosignatures, err = chain.Cosignatures(target.Checkpoint(), summary.Key, o.witnesses...); err != nil {
			report.add(chain.Finding{Seq: summary.Checkpoint.Size - 1, Damage: chain.DamageCheckpoint, Detail: err.Error()})
		}
	}
	if o.trust != "" && report.FindingCount == 0 {
		if err := (durable.Disk{}).WriteFile(o.trust, summary.Trust.Marshal()); err != nil {
			return fmt.Errorf("the chain is sound, but the trust file was not written: %w", err)
		}
	}
	return a.concludeVerify(report)
}

func (a *app) runVerifier(ctx context.Context, v chain.Verifier, t *verifiable, report *verifyReport) (chain.Summary, error) {
	stated, _ := chain.ReadCheckpoint(t.Checkpoint()) // the verifier reports one that does not parse
	bar := a.progress("verifying", int64(stated.Size), false)
	defer bar.Close()
	v.Report, v.UnsignedTail = report.add, t.unsignedTail
	v.Progress = func(done chain.Seq) { _ = bar.Set64(int64(min(done, stated.Size-1))) }
	if !report.Deep && !t.whole {
		return v.Verify(ctx, t)
	}
	summary, err := t.deep(ctx, v)
	report.Blobs, report.byDaemon, report.ofStore = summary.Blobs, t.byDaemon, t.whole
	report.NoKeysHalf = t.noKeysHalf
	return summary.Summary, err
}

func (a *app) concludeVerify(report *verifyReport) error {
	report.OK = report.FindingCount == 0
	if !a.json {
		a.printVerifyReport(report)
	} else if err := a.printJSON(report); err != nil {
		return err
	}
	if !report.OK {
		return findingsf("verification failed with %s", counted(report.FindingCount, "finding"))
	}
	return nil
}
