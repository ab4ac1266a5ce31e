// Lacuna is a ledger that can forget. This one binary is both the daemon and its command line.
package main

import (
	"os"

	"github.com/lacuna-ledger/lacuna/internal/cli"
	_ "github.com/lacuna-ledger/lacuna/internal/scalarhash"
)

func main() { os.Exit(cli.Main()) }
