.PHONY: bench

# `make bench BENCHFLAGS=-h` lists the flags. Only results go to stdout.
# -mod=mod lets this module follow the versions in the root go.mod.
bench:
	@go build -o bin/lacuna ./cmd/lacuna
	@go build -C internal/bench -mod=mod -o $(CURDIR)/bin/lacuna-bench .
	@exec bin/lacuna-bench -lacuna bin/lacuna $(BENCHFLAGS)
