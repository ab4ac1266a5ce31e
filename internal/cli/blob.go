package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/transform"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) blobCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "blob", Short: "Upload content for facts to cite, fetch it by its claim, or take it back"}
	cmd.AddCommand(a.blobPutCommand(), a.blobGetCommand(), a.blobCancelCommand())
	return cmd
}

func (a *app) blobPutCommand() *cobra.Command {
	var shared bool
	var ttl config.Duration
	cmd := &cobra.Command{
		Use:   "put FILE|-",
		Short: "Upload content, and print its claim",
		Long:  "Uploads up to 16 GiB for a fact to cite as claim:HEX. An upload that no fact cites in time is shredded.",
		Example: `  claim=$(lacuna blob put terms.html --shared --json | jq -r .claim)
  lacuna append --stream account-9 --type terms.accepted --view claim:$claim consent.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("ttl") && ttl <= 0 {
				return usagef("--ttl must be more than zero")
			}
			blob, err := a.upload(cmd.Context(), args[0], client.UploadOptions{Shared: shared, TTL: time.Duration(ttl)})
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(blob)
			}
			a.printTable(fields{
				{"claim", blob.GetRef()},
				{"salt", hex.EncodeToString(blob.GetSalt())},
				{"size", fmt.Sprint(blob.GetSize(), " bytes")},
				{"cite by", formatTime(blob.GetExpiresAt())},
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&shared, "shared", false, "store the bytes once, for any number of facts to cite")
	cmd.Flags().Var(&ttl, "ttl", "how long the upload waits for a fact, as in 90m or 30d (default 7d)")
	return cmd
}

func (a *app) upload(ctx context.Context, path string, options client.UploadOptions) (*client.Blob, error) {
	r, err := a.open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.Upload(ctx, r, options)
}

func (a *app) blobGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get CLAIM",
		Short:   "Write the content that has a claim",
		Long:    "Writes the exact bytes to standard output. They have matched the claim only if it exits 0.",
		Example: "  lacuna blob get $claim > terms.html",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			claim, err := parseClaimArgument(args[0])
			if err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			return a.writeContent(-1, func(w io.Writer) error { return c.Download(cmd.Context(), claim[:], w) })
		},
	}
}

func (a *app) blobCancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel CLAIM",
		Short:   "Shred an upload of yours that no fact has cited",
		Long:    "Shreds now an upload that this credential made without --shared. It refuses one that a fact has cited.",
		Example: "  claim=$(lacuna blob put terms.html --json | jq -r .claim)\n  lacuna blob cancel $claim",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.cancelUpload(cmd.Context(), args[0]) },
	}
}

func (a *app) cancelUpload(ctx context.Context, arg string) error {
	claim, err := parseClaimArgument(arg)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	cited, err := c.CancelUpload(ctx, claim[:])
	switch {
	case err != nil:
		return err
	case cited:
		return errors.New("a fact has cited this upload, so it stays; `lacuna erase` removes the content of a fact")
	case a.json:
		return a.printJSON(map[string]bool{"shredded": true})
	}
	a.printf("The upload is shredded.\n")
	return nil
}

// noticeUploadsLeft says what to do about content that a failed append left
// behind. It is a notice because an interrupted command's error is not shown.
func (a *app) noticeUploadsLeft(err error) {
	left, ok := errors.AsType[*client.UploadsLeftError](err)
	if !ok {
		return
	}
	a.noticef("Uploaded content could not be taken back: %s", safe(left.Cause.Error()))
	for _, blob := range left.Uploads {
		a.noticef("It stays readable until %s, or until `lacuna blob cancel %s`.", formatTime(blob.GetExpiresAt()), safe(blob.GetRef()))
	}
}

func parseClaimArgument(arg string) (chain.Claim, error) {
	claim, err := chain.ParseClaim(strings.TrimPrefix(strings.ToLower(arg), lacunav1.ClaimPrefix))
	if err != nil {
		return claim, usageError{err}
	}
	return claim, nil
}

// writeContent gives a file or a pipe the exact bytes, and a terminal text that
// cannot steer it. A size of -1 is unknown.
func (a *app) writeContent(size int64, write func(io.Writer) error) error {
	if a.terminal {
		w := transform.NewWriter(a.stdout, safeText{})
		return cmp.Or(write(w), w.Close())
	}
	if size >= 0 && size < longWork {
		return write(a.stdout)
	}
	bar := a.progress("download", size, true)
	defer bar.Close()
	return write(io.MultiWriter(a.stdout, bar))
}

// safeText is [safeLines] for a stream.
type safeText struct{ transform.NopResetter }

func (safeText) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for read < len(src) {
		if !atEOF && (!utf8.FullRune(src[read:]) || string(src[read:]) == "\r") {
			return written, read, transform.ErrShortSrc
		}
		_, size := utf8.DecodeRune(src[read:])
		text := safeLines(string(src[read : read+size]))
		if bytes.HasPrefix(src[read:], []byte("\r\n")) {
			text = "\r"
		}
		if written+len(text) > len(dst) {
			return written, read, transform.ErrShortDst
		}
		written, read = written+copy(dst[written:], text), read+size
	}
	return written, read, nil
}
