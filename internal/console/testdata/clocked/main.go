// Command clocked is the daemon with a clock that the browser tests move. It serves ./lacuna-data on loopback, with the
// settings in ./lacuna.yaml, until its input ends. Each line of that is a duration to move on by, and is answered once that is done.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

func main() {
	settings, err := config.Load("lacuna.yaml")
	check(err)
	settings.Listen = "127.0.0.1:0"
	settings.HTTP = "127.0.0.1:0"
	start := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	var passed atomic.Int64
	daemon, err := server.Start(server.Options{
		Data: "lacuna-data", Config: settings, Now: func() time.Time { return start.Add(time.Duration(passed.Load())) },
	})
	check(err)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		by, err := time.ParseDuration(lines.Text())
		check(err)
		passed.Add(int64(by))
		fmt.Println("moved")
	}
	check(daemon.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
