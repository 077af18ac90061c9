PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PROTOS := $(shell find protos -name '*.proto' | sort)
# Tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE each would compile the source.
COMPILE := $(BIN)/python -m compileall -q eventstore migrations runtime tools

.PHONY: demo test test-all lint protos clean

demo: $(VENV)/.product
	$(BIN)/perdure demo $(ARGS)

test: $(VENV)/.torch
	$(COMPILE)
	$(BIN)/pytest -n auto -m 'not slow' --ignore tests/peers $(ARGS)

test-all: $(VENV)/.peers
	$(COMPILE)
	$(BIN)/pytest -n auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Generated code runs on protobuf releases as new as its generator or newer. So the generator is
# the oldest that we support, in an environment of its own. It needs Python 3.11 or 3.12.
protos: .venv-protoc/.ready
	find eventstore runtime tools -name '*_pb2.py*' -delete
	.venv-protoc/bin/python -m grpc_tools.protoc -Iprotos --python_out=. --pyi_out=. $(PROTOS)

clean:
	rm -rf $(VENV) .venv-protoc build *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
		sys.exit("Perdure needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable '.[postgres]'
	@touch $@

$(VENV)/.dev $(VENV)/.peers: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --editable '.[dev,$*]'
	@# Its dependency is the build of TensorFlow for GPUs, whose files would overwrite the other's.
	$(if $(filter peers,$*),$(BIN)/python $(INSTALL) --no-deps tf-keras)
	@touch $@

$(VENV)/.torch: $(VENV)/.dev
	$(BIN)/python $(INSTALL) torch
	@touch $@

.venv-protoc/.ready:
	$(PYTHON) -m venv .venv-protoc
	.venv-protoc/bin/python -m pip install --quiet --disable-pip-version-check grpcio-tools==1.62.3
	@touch $@
