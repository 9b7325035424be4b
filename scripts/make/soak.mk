RUNS ?= 1000
SEED ?= 1

.PHONY: soak
soak: build
	@mkdir -p .cache
	@go test ./e2e -count=1 -timeout 2h -run '^TestSoak$$' -v -patience 30s -soak.released -soak.runs $(RUNS) -soak.seed $(SEED) > .cache/soak.log; \
		status=$$?; grep -vE '^ *(=== |--- PASS)' .cache/soak.log; exit $$status
