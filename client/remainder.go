package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Remainder returns a fact's payload with `null` for each erased value, which is the payload itself
// if nothing of it is erased. It fetches what did not come with the entry. For a fact that
// is wholly erased it fails with an [*ErasedError].
func (c *Client) Remainder(ctx context.Context, entry *Entry) ([]byte, error) {
	var b bytes.Buffer
	if err := c.WriteRemainder(ctx, &b, entry); err != nil {
		return nil, err
	}
	return b.Bytes(), nil
}

// WriteRemainder is [Client.Remainder] in flat memory.
func (c *Client) WriteRemainder(ctx context.Context, w io.Writer, entry *Entry) (err error) {
	// Personal fields may be erased at any moment, and a download of the whole would then fail.
	if mayHaveRemainder(entry) && !cameWithPayload(entry) {
		entry, err = c.GetUnder(ctx, entry.GetOrigin(), entry.GetSeq(), WithPayload)
		if err != nil {
			return err
		}
	}
	remainder := entry.GetRemainder()
	switch {
	case remainder == nil:
		return c.WriteContent(ctx, w, entry.GetPayload())
	case remainder.GetDamaged():
		return damaged("what is left of the payload is damaged or missing, and no erasure explains it; `lacuna verify --deep` shows the extent")
	case len(remainder.GetData()) == 0:
		return errors.New("the daemon did not answer with the remainder")
	}
	_, err = w.Write(remainder.GetData())
	return err
}

func mayHaveRemainder(entry *Entry) bool {
	return slices.ContainsFunc(entry.GetSubjects(), (*lacunav1.Name).GetPersonal)
}

func cameWithPayload(entry *Entry) bool {
	return inline(entry.GetPayload()) || len(entry.GetRemainder().GetData()) > 0
}
