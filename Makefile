PYTHON ?= python3
BIN := .venv/bin
CHECKED := NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/.local/checked-kernels

.PHONY: demo test lint broker soak benchmark constraints

demo: .venv/with-demo  ## Watch a worker learn a sample stream. Needs no Kafka.
	$(BIN)/streamnb demo

test: .venv/with-test  ## Run every test. Broker tests need Docker, or Java 17 and Maven.
	$(CHECKED) $(BIN)/python deploy/compile_kernels.py  # once, and not in each test process
	$(CHECKED) $(BIN)/pytest --numprocesses 4 --dist loadfile $(ARGS)

lint: .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict streamnb

broker: .venv/with-demo  ## Run Apache Kafka on localhost:9092. Needs Java 17 and Maven.
	$(BIN)/python -m tests.broker.local $(ARGS)

soak: .venv/with-test  ## The long fault suite, as in: make soak ARGS="--seeds 1-20"
	$(BIN)/python -m tests.broker.soak $(ARGS)

benchmark: .venv/with-benchmarks  ## streamnb beside its peers, as in: make benchmark ARGS="--streams DIR"
	$(BIN)/python -m benchmarks $(ARGS)

constraints:  ## Pin every dependency at its newest release.
	$(PYTHON) -m venv --clear .local/pins
	.local/pins/bin/pip install --quiet --editable '.[test,lint,benchmarks]'
	.local/pins/bin/pip freeze --exclude-editable > constraints.txt

.venv/with-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or later is needed. Name one with PYTHON=.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
