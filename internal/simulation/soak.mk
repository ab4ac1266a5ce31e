.PHONY: soak fuzz

FUZZTIME ?= 10m

soak:
	LACUNA_SOAK=1 go test ./internal/ledger -timeout 0
	LACUNA_SOAK=1 go test ./internal/cli -run '^TestTheLimitOfABlob$$' -v -timeout 0
	LACUNA_SOAK=1 go test ./internal/simulation -crashes 10000 -trials 5000 -sample 1 -v -timeout 0
	LACUNA_SOAK=1 go test ./internal/simulation/clustersim -faults 10000 -each 50 -parallel 10 -v -timeout 0
	go test ./internal/failovertest -count 1 -faults 300 -rounds 30 -seed $$(date +%s) -v -timeout 0
	$(MAKE) fuzz

# Go fuzzes one target at a time, and by default spends up to a minute shortening each input that it keeps.
fuzz:
	set -e; for found in $$(grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9]+' . | sed 's/func //'); do \
		go test $${found%/*} -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x; \
	done
