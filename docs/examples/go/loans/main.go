// Loans is a small service on Lacuna: it lends money, and keeps a read model that forgets.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/lacuna-ledger/lacuna/client"
)

const granted = "loan.granted"

// A grant is the payload of a fact. Guarantor is nil once she is erased.
type grant struct {
	Amount    int64   `json:"amount"`
	Guarantor *string `json:"guarantor"`
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "loans:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	ledger, err := client.Dial(os.Getenv("LOANS_ADDR"), client.Options{Token: os.Getenv("LOANS_TOKEN")})
	if err != nil {
		return err
	}
	defer ledger.Close()
	switch {
	case len(args) == 4 && args[0] == "lend":
		amount, err := strconv.ParseInt(args[2], 10, 32)
		if err != nil || amount <= 0 {
			return errors.New("the amount must be a whole number from 1 to 2147483647")
		}
		return lend(ctx, ledger, args[1], grant{Amount: amount, Guarantor: &args[3]})
	case len(args) == 2 && args[0] == "follow":
		return follower{ledger: ledger, path: args[1]}.follow(ctx)
	}
	return errors.New("usage: loans lend ACCOUNT AMOUNT GUARANTOR, or loans follow FILE")
}
