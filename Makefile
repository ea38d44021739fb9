# Every target does its own set-up, inside .venv and .tools.
BIN := .venv/bin
VENV := .venv/installed
KUBERNETES := scripts/with-tools kubernetes

.PHONY: run test lint reference kubernetes-models test-pods test-twin test-releases test-cel bench bench-all bench-tricks

run: $(VENV)
	@echo 'For the crdhook command in another terminal:  . $(BIN)/activate'
	@echo 'Offline:  crdhook convert conversions/samples/v1alpha1.yaml --to v1beta1'
	@$(BIN)/crdhook serve $(ARGS)

test: $(VENV)
	$(KUBERNETES) scripts/with-tools go $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)
	$(BIN)/python scripts/reference.py

kubernetes-models: $(VENV)
	$(KUBERNETES) $(BIN)/python scripts/k8s_models.py
	$(KUBERNETES) $(BIN)/python scripts/builtin_kinds.py

test-pods: $(VENV)
	$(KUBERNETES) tests/pods/run $(ARGS)

test-twin: $(VENV)
	TWIN_WRITES=100000 GOGC=600 $(KUBERNETES) $(BIN)/python -m pytest -n 2 -rP tests/twin $(ARGS)

test-releases: $(VENV)
	RELEASE_PAIRS=5000 $(BIN)/python -m pytest tests/releases/test_generated.py $(ARGS)

test-cel: $(VENV)
	@test -d "$(CRDS)" || { echo 'usage: make test-cel CRDS=FOLDER, a folder of CRDs and example objects' >&2; exit 2; }
	CEL_CRDS="$(CRDS)" CEL_OBJECTS=40 $(KUBERNETES) $(BIN)/python -m pytest -s tests/schema/cel/test_public_crds.py $(ARGS)

bench: $(VENV)
	$(KUBERNETES) scripts/with-tools go $(BIN)/python -m benchmarks.latency $(ARGS)

bench-all: bench
	$(KUBERNETES) scripts/with-tools go $(BIN)/python -m benchmarks.limits
	scripts/with-tools go $(BIN)/python -m benchmarks.strain
	$(BIN)/python -m benchmarks.scaling
	$(KUBERNETES) $(BIN)/python -m benchmarks.lookups
	$(BIN)/python -m benchmarks.cel

bench-tricks: $(VENV)
	scripts/with-tools go $(BIN)/python -m benchmarks.tricks $(ARGS)

$(VENV): pyproject.toml requirements.txt requirements-cel.txt requirements-dev.txt
	scripts/make-venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -r requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
