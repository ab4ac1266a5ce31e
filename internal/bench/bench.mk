.PHONY: bench

# `make bench BENCHFLAGS=-h` lists the flags. Only results go to stdout.
bench:
	@go build -o bin/lacuna ./cmd/lacuna
	@go build -C internal/bench -o $(CURDIR)/bin/lacuna-bench .
	@exec bin/lacuna-bench -lacuna bin/lacuna $(BENCHFLAGS)
