module github.com/lacuna-ledger/lacuna

go 1.26.0
