// Package writecmd has the commands that append facts and upload content.
package writecmd

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type appendFlags struct {
	fact               client.Fact
	expect             uint64
	labels, personal   []string
	validFrom, validTo cmdline.TimeFlag
	// Each is a file, "-", a claim or a digest.
	payload, view, projection string
	keyFile, origin           string
	proof                     bool
}

func AppendCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := &appendFlags{payload: "-"}
	cmd := &cobra.Command{
		Use:   "append --stream S --type T [FILE|-]",
		Short: "Append one fact, and print its receipt",
		Long: `Appends a fact whose payload is FILE or standard input, byte for byte and up to 16 GiB.

Payload, view, projection, subjects, actor, signature and the stream's name can be
erased. Everything else is permanent, and must hold no personal data.

--personal says that a value in a JSON payload of up to 1 MiB belongs to someone, who
becomes a subject. Erasing her then takes her values, and leaves the rest of the payload.

In place of a file, the payload, --view and --projection also take claim:HEX from
` + "`lacuna blob put`" + `, or a digest as sha256:HEX or blake3:HEX.`,
		Example: `  echo '{"amount": 120}' | lacuna append --stream loan-17 --type loan.requested --subject "Ada Byron"

  # Erasing the guarantor will leave the amount.
  echo '{"amount": 120, "guarantor": {"name": "Cy Dunn"}}' |
      lacuna append --stream loan-18 --type loan.requested --subject "Ada Byron" --personal "Cy Dunn=/guarantor"

  # A decision, with what the officer saw. It is refused if the stream has moved on.
  lacuna append --stream loan-17 --type loan.approved --expect 1 --actor officer-4 \
      --view screen.html --projection case.json --engine-commit 9f2c1ab decision.json

  # Signed by the actor, and with a receipt to keep.
  openssl genpkey -algorithm ed25519 -out officer.pem
  lacuna append --stream loan-17 --type loan.paid --sign officer.pem --json payment.json > receipt.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				f.payload = args[0]
			}
			if err := f.complete(cmd); err != nil {
				return err
			}
			receipt, err := appendFact(cmd.Context(), out, conn, f)
			if err != nil {
				return err
			}
			return printReceipt(out, f.fact.GetId(), receipt)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.fact.Stream, "stream", "", "the stream `S` of facts about one thing (required)")
	flags.StringVar(&f.fact.Type, "type", "", "the type `T` of what happened (required)")
	flags.StringVar(&f.fact.Id, "id", "", "a unique `ID`, with which running the command again is safe (default a UUIDv7)")
	flags.Uint64Var(&f.expect, "expect", 0, "refuse unless the stream is at this `REVISION`; 0 is a new stream")
	flags.StringArrayVar(&f.fact.Subjects, "subject", nil, "the `NAME` of someone the fact is about; may be repeated")
	flags.StringArrayVar(&f.personal, "personal", nil, "`NAME=POINTER`: the value at this JSON Pointer belongs to that subject; may be repeated")
	flags.StringVar(&f.fact.Actor, "actor", "", "the `NAME` of who acted")
	flags.StringArrayVar(&f.labels, "label", nil, "a permanent `K=V`; may be repeated")
	flags.StringVar(&f.fact.MediaType, "media-type", "", "the payload's media type `M`")
	flags.StringVar(&f.view, "view", "", "`FILE` of what the actor was shown")
	flags.StringVar(&f.projection, "projection", "", "`FILE` of the data that the view was rendered from")
	flags.StringVar(&f.fact.EngineCommit, "engine-commit", "", "the version `C` of the code that rendered the view")
	flags.StringVar(&f.keyFile, "sign", "", "sign as the actor with `KEYFILE`, an Ed25519 key in PKCS#8 PEM")
	flags.Var(&f.validFrom, "valid-from", "when the fact begins to hold (default when it is recorded)")
	flags.Var(&f.validTo, "valid-to", "the first instant at which it no longer holds")
	flags.Var((*cmdline.SeqsFlag)(&f.fact.DerivedFrom), "derived-from", "a fact that this one was computed from; may be repeated")
	flags.Uint64Var(&f.fact.Supersedes, "supersedes", 0, "the `SEQ` of the fact that this one corrects")
	cmdline.RegisterSeqOrigin(cmd, &f.origin)
	flags.BoolVar(&f.proof, "proof", false, "include a self-contained proof in the receipt")
	_ = cmd.MarkFlagRequired("stream")
	_ = cmd.MarkFlagRequired("type")
	cmdline.RefuseBlank(cmd, "id", "actor", "view", "projection", "sign", "supersedes")
	return cmd
}

// complete moves into the fact what flags could not set there directly.
func (f *appendFlags) complete(cmd *cobra.Command) error {
	if cmd.Flags().Changed("expect") {
		f.fact.ExpectedRevision = &f.expect
	}
	f.fact.ValidFrom = f.validFrom.Stamp
	f.fact.ValidTo = f.validTo.Stamp
	f.fact.Labels = map[string]string{}
	for _, label := range f.labels {
		key, value, ok := strings.Cut(label, "=")
		if _, twice := f.fact.GetLabels()[key]; twice {
			return cmdline.Usagef("--label gives %q twice", key)
		} else if !ok {
			return cmdline.Usagef("--label takes KEY=VALUE")
		}
		f.fact.Labels[key] = value
	}
	for _, text := range f.personal {
		field, err := parsePersonal(text, f.fact.GetSubjects())
		if err != nil {
			return err
		}
		f.fact.Personal = append(f.fact.Personal, field)
	}
	if f.payload == "-" && (f.view == "-" || f.projection == "-") || f.view == "-" && f.projection == "-" {
		return cmdline.Usagef("only one of the payload, --view and --projection can come from standard input")
	}
	if f.payload == "" {
		return cmdline.Usagef("the name of the payload's file is empty")
	}
	return nil
}

func appendFact(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *appendFlags) (*client.Receipt, error) {
	options := []client.AppendOption{client.Under(f.origin)}
	if f.proof {
		options = append(options, client.WithProof())
	}
	if f.keyFile != "" {
		key, err := readSigningKey(f.keyFile)
		if err != nil {
			return nil, err
		}
		options = append(options, client.SignedBy(key))
	}
	var sources client.Sources
	for _, content := range []struct {
		given  string
		ref    *string
		source *io.Reader
	}{
		{f.view, &f.fact.ViewRef, &sources.View},
		{f.projection, &f.fact.ProjectionRef, &sources.Projection},
		{f.payload, &f.fact.PayloadRef, &sources.Payload},
	} {
		cites, err := isReference(content.given)
		if err != nil {
			return nil, err
		}
		if cites {
			*content.ref = strings.ToLower(content.given)
		} else if content.given != "" {
			r, err := out.Open(ctx, content.given)
			if err != nil {
				return nil, err
			}
			defer r.Close()
			*content.source = r
		}
	}
	c, err := conn.Connect(ctx)
	if err != nil {
		return nil, err
	}
	receipt, err := c.AppendFrom(ctx, &f.fact, sources, options...)
	if errors.Is(err, client.ErrUnavailable) || errors.Is(err, context.Canceled) {
		out.Noticef("The fact may have landed. To settle that, run the command again with --id %s", terminal.Safe(f.fact.GetId()))
	}
	noticeUploadsLeft(out, err)
	err = connect.ExplainRestore(err, "look the links up again, and give --origin %[2]s")
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Fact == 0 {
		err = errors.New(strings.Replace(err.Error(), "facts[0]: ", "", 1)) // there is no batch to speak of
	}
	return receipt, err
}

// isReference tells a claim or a digest from the name of a file.
func isReference(text string) (cites bool, err error) {
	scheme, digits, found := strings.Cut(strings.ToLower(text), ":")
	switch {
	case found && scheme+":" == lacunav1.ClaimPrefix:
		_, err = chain.ParseClaim(digits)
	case found && (scheme == "sha256" || scheme == "blake3"):
		_, err = chain.ParseFingerprint(text)
	default:
		return false, nil
	}
	if err != nil {
		return false, cmdline.Usagef("%w; for a file of such a name, put ./ before it", err)
	}
	return true, nil
}

func readSigningKey(path string) (ed25519.PrivateKey, error) {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(encoded); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not an unencrypted Ed25519 private key in PKCS#8 PEM; `openssl genpkey -algorithm ed25519` makes one", path)
}

// noticeUploadsLeft says what to do about content that a failed append left
// behind. It is a notice because an interrupted command's error is not shown.
func noticeUploadsLeft(out *terminal.Terminal, err error) {
	left, ok := errors.AsType[*client.UploadsLeftError](err)
	if !ok {
		return
	}
	out.Noticef("Uploaded content could not be taken back: %s", terminal.Safe(left.Cause.Error()))
	for _, blob := range left.Uploads {
		out.Noticef("It stays readable until %s, or until `lacuna blob cancel %s`.",
			terminal.FormatTime(blob.GetExpiresAt()), terminal.Safe(blob.GetRef()))
	}
}

func printReceipt(out *terminal.Terminal, id string, r *lacunav1.Receipt) error {
	receipt := present.NewReceiptJSON(id, r)
	if out.JSON {
		return out.PrintJSON(receipt)
	}
	if r.GetErased() != nil {
		out.Noticef("This fact was appended before and has been %s, wholly or partly. Nothing was stored.", present.Marker(r.GetErased()))
	} else if r.GetDuplicate() {
		out.Noticef("This fact was appended before. Here is its first receipt.")
	}
	var rows terminal.Fields
	rows.Add("seq", fmt.Sprint(r.GetSeq()))
	rows.Add("origin", r.GetOrigin())
	rows.Add("revision", fmt.Sprint(r.GetRevision()))
	rows.Add("id", receipt.ID)
	rows.Add("recorded", terminal.FormatTime(r.GetRecordedAt()))
	rows.Add("hash", hex.EncodeToString(r.GetHash()))
	rows.Add("claim", hex.EncodeToString(r.GetClaim()))
	rows.Add("salt", hex.EncodeToString(r.GetSalt()))
	rows.Add("remainder salt", hex.EncodeToString(r.GetRemainderSalt()))
	rows.Add("view salt", hex.EncodeToString(r.GetViewSalt()))
	rows.Add("projection salt", hex.EncodeToString(r.GetProjectionSalt()))
	out.PrintTable(rows)
	if receipt.Proof != "" {
		out.Printf("\n%s", terminal.SafeLines(receipt.Proof))
	}
	return nil
}
