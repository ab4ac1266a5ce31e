TOOLS ?= $(CURDIR)/.tools
export PATH := $(TOOLS):$(PATH)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
STAMP = -X github.com/lacuna-ledger/lacuna/internal/server.version=$(VERSION)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
DIST ?= dist
# What an archive holds beside the binary: the docs, and all that they link to.
SHIPPED = $(wildcard *.md LICENSE*) docs deploy verifier $(shell find proto -name '*.proto') proto/lacuna/v1/reasons.go \
	chain/testdata/*.json client/example_test.go \
	$(addprefix internal/bench/,README.md rows.go postgres/schema.sql postgres/server.go postgres/grouped.go wide/coverage.go wide/scripts.go)

.PHONY: build run cluster test generate dist

build:
	go build -ldflags '$(STAMP)' -o bin/lacuna ./cmd/lacuna

run: build
	bin/lacuna serve

# Three members on loopback, until Ctrl-C.
cluster: build
	deploy/local-cluster.sh bin/lacuna lacuna-cluster

test:
	go test ./...

# One archive for each platform, and their checksums.
dist:
	mkdir -p $(DIST)
	set -e; for platform in $(PLATFORMS); do \
		name=lacuna_$(VERSION)_$$platform; \
		rm -rf $(DIST)/$$name; \
		CGO_ENABLED=0 GOOS=$${platform%_*} GOARCH=$${platform#*_} \
			go build -trimpath -ldflags '-s -w $(STAMP)' -o $(DIST)/$$name/lacuna ./cmd/lacuna; \
		tar -cf $(DIST)/$$name.tar --exclude node_modules $(SHIPPED); \
		tar -C $(DIST)/$$name -xf $(DIST)/$$name.tar; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
		rm -r $(DIST)/$$name $(DIST)/$$name.tar; \
	done
	cd $(DIST) && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) lacuna_$(VERSION)_*.tar.gz > SHA256SUMS

generate: $(addprefix $(TOOLS)/,buf protoc-gen-go protoc-gen-go-grpc protoc-gen-go-vtproto protoc-gen-grpc-gateway protoc-gen-openapiv2)
	buf generate --template proto/buf.gen.yaml
	buf generate --template proto/buf.gen.fast.yaml

$(TOOLS)/buf:
	GOBIN=$(TOOLS) go install github.com/bufbuild/buf/cmd/buf@v1.75.0
$(TOOLS)/protoc-gen-go:
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
$(TOOLS)/protoc-gen-go-grpc:
	GOBIN=$(TOOLS) go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
$(TOOLS)/protoc-gen-go-vtproto:
	GOBIN=$(TOOLS) go install github.com/planetscale/vtprotobuf/cmd/$(@F)@$$(go list -m -f '{{.Version}}' github.com/planetscale/vtprotobuf)
$(TOOLS)/protoc-gen-grpc-gateway $(TOOLS)/protoc-gen-openapiv2:
	GOBIN=$(TOOLS) go install github.com/grpc-ecosystem/grpc-gateway/v2/$(@F)@v2.34.0

include internal/bench/bench.mk
include internal/simulation/soak.mk
