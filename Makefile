GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# The packages that have tests under the real tag.
REAL = $(sort $(dir $(shell grep -rlE --include='*_test.go' '^//go:build.*real' .)))
PYTHON = $(shell git ls-files '*.py')

.PHONY: build demo demo-live test test-real soak bench lint

build:
	CGO_ENABLED=0 go build -o bin/lakesink ./cmd/lakesink
	go build -o bin/testenv ./cmd/testenv

demo: build
	bin/testenv demo --lakesink bin/lakesink

demo-live: build
	bin/testenv live --lakesink bin/lakesink

# -count=1, as the test cache cannot see the binary that e2e builds. Its tests mostly wait, so many run at once.
test:
	go test -race -count=1 -parallel 8 ./...

# One package at a time: each may run Spark, Kafka and PostgreSQL.
test-real:
	go test -tags real -p 1 -count=1 -timeout 25m $(REAL)

soak:
	go test -tags soak -count=1 -timeout 12h -v -run Soak ./processor
	go test -tags real,soak -count=1 -timeout 12h -v -run Soak ./e2e

# For example: make bench BENCH='-only cpu,lag -runs 3'
bench:
	go run ./bench $(BENCH)

lint: bin/venv/ready
	go vet ./...
	go vet -tags real,soak ./...
	$(GOLANGCI_LINT) run
	$(GOLANGCI_LINT) run --build-tags real,soak
	bin/venv/bin/ruff check $(PYTHON)
	bin/venv/bin/ruff format --check $(PYTHON)
	bin/venv/bin/mypy --strict $(PYTHON)

bin/venv/ready:
	python3 -m venv bin/venv
	bin/venv/bin/pip install --quiet ruff==0.17.8 mypy==2.5.0 databricks-sdk==0.178.0
	touch $@
