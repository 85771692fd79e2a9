# PettingZoo, Ray and h5py, which the tests need, support no later Python than .python-version names.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
# RLlib pins an older Gymnasium, so the newest tested one is kept apart, for a second pass.
NEWEST_GYMNASIUM := 1.4.0
NEWEST := .venv/gymnasium-$(NEWEST_GYMNASIUM)

CUDA_TESTS := tests/adapters/test_cuda_vector.py tests/auction/test_settlement.py tests/bidding/market/cuda
DEMO := evaluate constant pid pacer online-lp random --episodes 96 --workers 2

.PHONY: demo demo-lowest test gpu-check lint docs bench

demo: .venv/base
	$(BIN)/autobid $(DEMO)

# The demo with each dependency at the lowest version that pyproject.toml allows.
demo-lowest: | $(BIN)/python
	$(PIP) -c constraints.txt uv
	$(PYTHON) -m venv --clear --without-pip .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --only-binary :all: \
		--no-binary autobid-env .
	.venv-lowest/bin/autobid $(DEMO)

test: .venv/dev $(NEWEST)
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n 2 -k matches_reference
	PYTHONPATH=$(abspath $(NEWEST)) $(BIN)/pytest -q -n 2 tests/contract/test_environments.py \
		tests/adapters/test_gymnasium.py tests/adapters/test_sb3.py tests/adapters/test_pettingzoo.py
	NUMBA_ENABLE_CUDASIM=1 $(BIN)/pytest -q -n 2 $(CUDA_TESTS) -k cuda
	$(BIN)/pytest -q -n 2

gpu-check: .venv/dev
	$(BIN)/pytest -q -n 4 $(CUDA_TESTS) tests/agents -k 'cuda and not ptx'
	$(BIN)/python -m benchmarks.speed.gpu
	$(BIN)/python -m benchmarks.speed.agents sizes --device cuda \
		--only gave --only diffbid --only iql --only crossdqn

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning fails the build, and so does a page that loads something from another host.
docs: .venv/docs
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir site/.doctrees . site
	! grep -rEl '(src=|<link [^>]*href=|url\(|@import )["'\'']?(https?:)?//' site

bench: .venv/base
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e '.[agents,cuda,sb3,rllib,minari,dev]'
	touch $@ .venv/base

.venv/docs: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) -c constraints.txt -e '.[agents,docs]'
	touch $@ .venv/base

$(NEWEST): | $(BIN)/python
	$(PIP) --no-deps --target $@ gymnasium==$(NEWEST_GYMNASIUM)
