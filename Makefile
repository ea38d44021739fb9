# Every target does its own set-up, inside .venv and .tools.
BIN := .venv/bin
VENV := .venv/installed
KUBERNETES := scripts/with-tools kubernetes
ALL_TOOLS := $(KUBERNETES) scripts/with-tools go scripts/with-tools helm scripts/with-tools promtool
END_TO_END := tests/e2e tests/cluster/test_*.py tests/install tests/lifecycle
OLDEST_KUBERNETES := 1.29
NEWEST_PYTHON := 3.14
PREVIOUS := c764d95
OLDEST := .tools/oldest-libraries
NEWEST := .tools/python-$(NEWEST_PYTHON)

.PHONY: run test lint reference manifests kubernetes-models bench bench-all
.PHONY: test-long test-pods test-pods-all test-pods-long test-twin test-releases test-cel test-oldest-kubernetes test-newest-python
.PHONY: test-oldest-libraries

run: $(VENV)
	@echo 'For the crdhook command in another terminal:  . $(BIN)/activate'
	@echo 'Offline:  crdhook convert conversions/samples/v1alpha1.yaml --to v1beta1'
	@$(BIN)/crdhook serve $(ARGS)

test: $(VENV)
	$(BIN)/python -m compileall -q webhook  # tests start hundreds of processes, which may not write bytecode
	GOGC=400 $(ALL_TOOLS) $(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not long" $(ARGS)

test-long: $(VENV)
	GOGC=400 $(ALL_TOOLS) $(BIN)/python -m pytest -n 2 --dist loadfile -m long $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)
	$(BIN)/python scripts/reference.py

manifests: $(VENV)
	$(BIN)/python scripts/manifests.py

kubernetes-models: $(VENV)
	$(KUBERNETES) $(BIN)/python scripts/k8s_models.py
	$(KUBERNETES) $(BIN)/python scripts/builtin_kinds.py

test-pods: $(VENV)
	$(KUBERNETES) scripts/with-tools helm tests/pods/run $(ARGS)

test-pods-all: $(VENV)
	POD_TESTS=tests/pods PREVIOUS=$(PREVIOUS) $(KUBERNETES) scripts/with-tools helm tests/pods/run $(ARGS)

test-pods-long: $(VENV)
	POD_TESTS="tests/pods/random_releases.py tests/pods/long_run.py" $(KUBERNETES) scripts/with-tools helm tests/pods/run -s $(ARGS)

test-twin: $(VENV)
	TWIN_WRITES=100000 GOGC=600 $(KUBERNETES) $(BIN)/python -m pytest -n 2 -rP tests/twin $(ARGS)

test-oldest-kubernetes: $(VENV)
	KUBERNETES_VERSION=$(OLDEST_KUBERNETES) $(ALL_TOOLS) $(BIN)/python -m pytest -n 3 --dist loadfile $(END_TO_END) $(ARGS)

test-newest-python:
	test -d $(NEWEST)/bin || micromamba create -q -y -p $(CURDIR)/$(NEWEST) --override-channels -c conda-forge python=$(NEWEST_PYTHON) pip
	$(NEWEST)/bin/python -m pip install --quiet -r requirements.txt -r requirements-dev.txt
	$(NEWEST)/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(ALL_TOOLS) $(NEWEST)/bin/python -m pytest -n 3 --dist loadfile $(ARGS)

# Each dependency at the lower bound that pyproject.toml gives it.
test-oldest-libraries: $(VENV)
	$(BIN)/python -m venv --clear $(OLDEST)
	sed -n '/^dependencies/,/^]/s/ *"\([^>]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet -c $(OLDEST)/bounds.txt --editable '.[dev]'
	$(KUBERNETES) $(OLDEST)/bin/python -m pytest -n 2 -m "not long" tests/server tests/admission tests/models tests/e2e/test_trainjob.py $(ARGS)

test-releases: $(VENV)
	RELEASE_PAIRS=5000 $(BIN)/python -m pytest tests/releases/test_generated.py $(ARGS)

test-cel: $(VENV)
	@test -d "$(CRDS)" || { echo 'usage: make test-cel CRDS=FOLDER, a folder of CRDs and example objects' >&2; exit 2; }
	CEL_CRDS="$(CRDS)" CEL_OBJECTS=40 $(KUBERNETES) $(BIN)/python -m pytest -s tests/cel/test_public_crds.py $(ARGS)

bench: $(VENV)
	$(KUBERNETES) scripts/with-tools go $(BIN)/python -m benchmarks.latency $(ARGS)

bench-all: bench
	$(KUBERNETES) scripts/with-tools go $(BIN)/python -m benchmarks.limits
	scripts/with-tools go $(BIN)/python -m benchmarks.strain
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.long_list
	$(KUBERNETES) $(BIN)/python -m benchmarks.lookups
	PYTHONPATH=tests $(KUBERNETES) $(BIN)/python -m benchmarks.crowds
	$(KUBERNETES) $(BIN)/python -m benchmarks.kinds
	$(BIN)/python -m benchmarks.cel

$(VENV): pyproject.toml requirements.txt requirements-cel.txt requirements-dev.txt
	scripts/make-venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -r requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
