# Each target installs what it needs into .venv first. RUN is a prefix for what follows that, as in
# `make test RUN="nice -n 10"`.

PYTHON ?= python3
VENV ?= .venv
RUN ?=
PYTEST_ARGS ?=
BENCH ?=
# For test-versions. Without a VERSIONS_PYTHON, it takes Python 3.14 from conda-forge.
VERSIONS_PYTHON ?=
VERSIONS_RAY ?= 2.55.0
VERSIONS_VENV ?= .venv-versions
ECOSYSTEM_VENV ?= .venv-ecosystem

BIN := $(VENV)/bin
# Python compiles what it imports, which is a small part of torch and Ray.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
CRATE := --manifest-path snapshot/native/Cargo.toml
RUST_SOURCES := $(shell find snapshot/native -name '*.rs' -o -name 'Cargo.*')

# The core tests are these files, less those that need torch, an RL library or numpy 1,
# and less the cases on S3.
CORE_TESTS ?= $(shell grep -LE 'import torch|import jax|policy.map|gymnasium|cpprb|rllib|numpy1' \
	$(patsubst %,tests/%/test_*.py,codec compat inspection programs ray_compat registry) \
	$(patsubst %,tests/storage/test_%.py,damage file format steps store) tests/test_store.py \
	$(patsubst %,tests/actors/test_%.py,copy_state cut decorator failures furniture recover safepoint) \
	tests/population/test_replay_sharing.py)

export PYO3_PYTHON := $(abspath $(BIN)/python)
# Or each of the hundreds of processes that the tests start would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE
# Under `make -j`, cargo would look for a job server that it is not given.
unexport MAKEFLAGS MFLAGS

.PHONY: demo test test-fast test-versions rust-test package-test kill-test bench lint rust-lint clean
.PHONY: test-clouds test-distributed test-ecosystem chaos-test

demo: $(VENV)/package.done
	$(RUN) $(BIN)/python -m examples.poet.demo

test: $(VENV)/test.done rust-test $(VENV)/s3-server.done $(VENV)/numpy1.done
	$(RUN) $(PYTEST) -m "not large" --durations 25 $(PYTEST_ARGS)

# All of tests/libraries is slow, and even collecting it takes seconds of imports.
test-fast: $(VENV)/test.done
	$(RUN) $(PYTEST) -m "not slow" --ignore tests/libraries $(PYTEST_ARGS)

# The runs that start many processes: Tune, Train, RLlib and the larger examples.
test-distributed: $(VENV)/test.done
	$(RUN) $(PYTEST) -m large $(PYTEST_ARGS)
	$(RUN) $(BIN)/python -m pytest tests/distributed $(PYTEST_ARGS)

# Every test that takes a `place`, on the stand-ins for Google Cloud Storage and Azure.
test-clouds: $(VENV)/test.done
	TEST_CLOUDS="gs az abfss" $(RUN) $(PYTEST) -k '[gs or [az or [abfss' $(PYTEST_ARGS) \
		tests/storage/actors_on_clouds.py $$(grep -rlE '^def test.*\bplace\b' tests --include '*.py')

# The oldest Ray on the newest Python. The extension is abi3, so the one in the checkout serves.
test-versions: $(VERSIONS_VENV)/core-test.done | snapshot/_native.abi3.so
	$(VERSIONS_VENV)/bin/python -m pip install --quiet --no-compile 'ray==$(VERSIONS_RAY)'
	$(RUN) $(VERSIONS_VENV)/bin/python -m pytest $(CORE_TESTS) -k 'not [s3 and not tensorboard' \
		$(PYTEST_ARGS)

# Other libraries, whose versions conflict with those of the tests: pygame-ce replaces pygame.
test-ecosystem: $(ECOSYSTEM_VENV)/ecosystem.done | snapshot/_native.abi3.so
	$(RUN) $(ECOSYSTEM_VENV)/bin/python -m pytest tests/ecosystem $(PYTEST_ARGS)

rust-test: | $(VENV)/package.done
	cargo test $(CRATE) --locked --workspace --no-run
	$(RUN) cargo test $(CRATE) --offline --workspace

# Builds the wheel and the sdist, and tries them and the git URL in new environments.
package-test: $(VENV)/package-tools.done
	rm -rf dist
	$(BIN)/maturin build --release --locked --sdist --out dist
	$(BIN)/python tests/installs.py --run "$(RUN)" dist/*.whl dist/*.tar.gz git+file://$(CURDIR)

kill-test: $(VENV)/test.done
	$(RUN) $(BIN)/python -m tests.storage.kills 1000

chaos-test: $(VENV)/test.done
	$(RUN) $(BIN)/python -m tests.runs.chaos 100

# BENCH names some of the benchmarks, as in `make bench BENCH="arrays warm report"`.
bench: $(VENV)/package.done $(VENV)/bench.done
	$(RUN) $(BIN)/python -m benchmarks $(BENCH)

lint: $(VENV)/lint.done rust-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

rust-lint: | $(VENV)/package.done
	cargo fmt $(CRATE) --all --check
	cargo clippy $(CRATE) --locked --workspace --all-targets -- --deny warnings

clean:
	rm -rf $(VENV) $(VERSIONS_VENV) $(ECOSYSTEM_VENV) build dist snapshot/_native*.so

$(VENV)/pip.done:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(VENV)/package.done: pyproject.toml $(RUST_SOURCES) | $(VENV)/pip.done
	$(INSTALL) --editable .
	touch $@

# One of the dependency groups in pyproject.toml.
$(VENV)/%.done: pyproject.toml | $(VENV)/pip.done
	$(INSTALL) --group $*
	touch $@

# One after the other, also under `make -j`: two pips would trip over each other.
$(VENV)/test.done: | $(VENV)/package.done
$(VENV)/lint.done $(VENV)/s3-server.done: | $(VENV)/test.done

snapshot/_native.abi3.so:
	rm -f $(VENV)/package.done
	$(MAKE) $(VENV)/package.done

$(VERSIONS_VENV)/bin/python:
ifdef VERSIONS_PYTHON
	$(VERSIONS_PYTHON) -m venv $(VERSIONS_VENV)
else
	micromamba create --quiet --yes --prefix $(abspath $(VERSIONS_VENV)) \
		--override-channels --channel conda-forge python=3.14 pip
endif

$(ECOSYSTEM_VENV)/bin/python:
	$(PYTHON) -m venv $(ECOSYSTEM_VENV)

# The package's dependencies, without the package: the tests import it from the checkout.
%/needs.txt: pyproject.toml | %/bin/python
	$(@D)/bin/python -m pip install --quiet --no-compile 'pip>=25.1'
	$(@D)/bin/python -c "import tomllib; \
		print(*tomllib.load(open('$<', 'rb'))['project']['dependencies'], sep='\n')" > $@

$(ECOSYSTEM_VENV)/ecosystem.done: $(ECOSYSTEM_VENV)/needs.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --group ecosystem --requirement $<
	touch $@

$(VERSIONS_VENV)/core-test.done: $(VERSIONS_VENV)/needs.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --group core-test \
		--requirement $(@D)/needs.txt 'ray==$(VERSIONS_RAY)'
	touch $@

# A second numpy, to exchange files with.
$(VENV)/numpy1.done: | $(VENV)/pip.done
	$(INSTALL) --no-deps --upgrade --target build/numpy1 numpy==1.26.4
	touch $@

# The S3 tests start SeaweedFS, or moto's server where conda-forge is out of reach.
$(VENV)/s3-server.done: | $(VENV)/pip.done
	micromamba create --quiet --yes --prefix $(CURDIR)/build/seaweedfs \
		--override-channels --channel conda-forge seaweedfs \
		|| $(INSTALL) 'moto[s3]' flask flask-cors
	touch $@
