# Shortcuts for scripts/, which install what they need. CONTRIBUTING.md describes each.
.PHONY: build test test-agents lint generate stress bench nights release ci

build:
	go build -o bin/ ./cmd/goal-sidecar

test test-agents lint stress bench nights release:
	scripts/$@ $(ARGS)

generate:
	go generate ./schema

ci:
	.ci/run
