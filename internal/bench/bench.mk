.PHONY: bench

# `make bench BENCHFLAGS=-h` lists the flags. Only results go to stdout.
# -mod=mod lets this module follow the versions in the root go.mod.
bench:
	@go build -o bin/lacuna ./cmd/lacuna
	@go build -C internal/bench -mod=mod -o $(CURDIR)/bin/lacuna-bench .
	@go build -C internal/bench/etcd/server -o $(CURDIR)/bin/etcd go.etcd.io/etcd/server/v3
	@exec bin/lacuna-bench -lacuna bin/lacuna -etcd bin/etcd $(BENCHFLAGS)
