package main

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/lacuna-ledger/lacuna/client"
)

// lend asks the officer, and appends her decision with what she was shown and her signature.
func lend(ctx context.Context, ledger *client.Client, account string, g grant) error {
	key, err := readKey(os.Getenv("LOANS_KEY"))
	if err != nil {
		return err
	}
	payload, err := json.Marshal(g)
	if err != nil {
		return err
	}
	answers := bufio.NewScanner(os.Stdin)
	for {
		owed, revision, err := balance(ctx, ledger, account)
		if err != nil {
			return err
		}
		view := fmt.Sprintf("The account owes %d. Lend %d more?", owed, g.Amount)
		fmt.Println(view)
		if !answers.Scan() || answers.Text() != "yes" {
			return errors.New("nothing was lent")
		}
		receipt, err := ledger.Append(ctx, &client.Fact{
			Stream: account, Type: granted, ExpectedRevision: &revision,
			MediaType: "application/json", Payload: payload,
			Personal: []*client.PersonalField{{Subject: *g.Guarantor, Pointer: "/guarantor"}},
			Actor:    os.Getenv("LOANS_OFFICER"), View: []byte(view),
		}, client.SignedBy(key))
		if _, moved := errors.AsType[*client.RevisionError](err); moved {
			continue // she decided on a balance that no longer holds, so she is asked again
		}
		if err != nil {
			return err
		}
		fmt.Printf("Lent, in fact %d.\n", receipt.GetSeq())
		return nil
	}
}

// balance asks the ledger, since the read model may lag.
func balance(ctx context.Context, ledger *client.Client, account string) (owed int64, revision uint64, _ error) {
	if account == "" {
		return 0, 0, errors.New("the account is empty") // which as a filter would be every stream
	}
	for fact, err := range ledger.Read(ctx, &client.Query{Filter: &client.Filter{Stream: account}, Payloads: true}) {
		if err != nil {
			return 0, 0, err
		}
		g, err := grantOf(ctx, ledger, fact)
		if err != nil {
			return 0, 0, err
		}
		if g != nil {
			owed += g.Amount
		}
		revision = fact.GetRevision()
	}
	return owed, revision, nil
}

// grantOf returns what is left of a grant. It is nil if nothing is, or if the fact is no grant.
func grantOf(ctx context.Context, ledger *client.Client, fact *client.Entry) (*grant, error) {
	if fact.GetType() != granted {
		return nil, nil
	}
	data, err := ledger.Remainder(ctx, fact)
	if _, erased := errors.AsType[*client.ErasedError](err); erased {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	g := new(grant)
	return g, json.Unmarshal(data, g)
}

func readKey(path string) (ed25519.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("LOANS_KEY: %w", err)
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, fmt.Errorf("%s is not a PEM file", path)
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(ed25519.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("%s is not an Ed25519 key", path)
	}
	return key, nil
}
