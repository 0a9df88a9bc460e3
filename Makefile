VERSION := python$(file < .python-version)
PYTHON ?= $(VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed-$(VERSION)
# Tests and benchmarks run with loopback only wherever the system allows it.
OFFLINE ?= $(shell tools/offline true 2>/dev/null && echo tools/offline)
CUDA_TESTS := $(addprefix tests/trainables/,methods/test_contract.py attacks/test_attacks.py training/test_pack.py training/test_cuda.py)

.PHONY: run test test-slow test-cluster test-hub soak lint bench gpu gpu-mock install

run: $(INSTALLED)
	@$(BIN)/python -m study.launch sweep_rho

test: $(INSTALLED)
	$(OFFLINE) $(BIN)/python -m pytest -n 2 --dist loadfile -m "not slow and not cluster and not soak and not hub"

test-slow: $(INSTALLED)
	$(OFFLINE) $(BIN)/python -m pytest -n 2 -m slow

# A real `ray up` on throw-away hosts. Needs root, rsync and sshd.
test-cluster: $(INSTALLED)
	PATH="$(CURDIR)/$(BIN):$$PATH:/usr/sbin" SHARE="$(CURDIR)" tools/two-hosts python -m pytest -m cluster $(ONLY)

# These download two small models from Hugging Face, and start neither Ray nor MLflow.
test-hub: $(INSTALLED)
	$(BIN)/python -m pytest -m hub

soak: $(INSTALLED)
	$(OFFLINE) $(BIN)/python -m pytest -m soak -s

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Always offline, because the stock script starts a stock Ray. MNIST is fetched first.
bench: $(INSTALLED)
	$(BIN)/python -m study.launch sweep_rho --data mnist --dry-run > /dev/null
	tools/offline $(BIN)/python benchmarks/sweep_speed.py
	tools/offline $(BIN)/python benchmarks/launch_speed.py
	tools/offline $(BIN)/python benchmarks/breadth.py
	$(BIN)/python benchmarks/race_speed.py
	$(BIN)/python benchmarks/precision_cost.py
	$(BIN)/python benchmarks/step_speed.py
	$(BIN)/python benchmarks/contrastive_speed.py
	$(BIN)/python benchmarks/supervised_speed.py
	$(BIN)/python benchmarks/attack_speed.py

# With the Python on PATH, which needs torch and no Ray, Optuna or MLflow.
gpu:
	python3 -m pytest $(CUDA_TESTS) tests/trainables/training/test_compiling.py -k "cuda or streamed"
	PYTHONPATH=. python3 benchmarks/gpu_speed.py
	PYTHONPATH=. python3 benchmarks/contrastive_speed.py

# The same tests without a GPU, except those of compiled kernels and of waiting for the device.
gpu-mock: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 -p tests.mock_gpu $(CUDA_TESTS) -k "(cuda or streamed) and not sees_no_wait $(ONLY)"

install: $(INSTALLED)

# An environment of another version is replaced.
$(BIN)/$(VERSION):
	@$(PYTHON) -c '' || { echo "$(VERSION) is needed; if it is not on PATH: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv --clear .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/$(VERSION)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
