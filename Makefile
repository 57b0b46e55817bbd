PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := dev joblib submitit optuna onnx
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt

comma := ,
space := $() $()

.PHONY: setup run test paper bench gpu-check lock

setup: $(VENV)/.installed
	$(BIN)/python -m intentinf.bayes.cmdstan

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("intentinf needs Python 3.11, 3.12 or 3.13; name one, as in: make PYTHON=python3.12 setup")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable ".[$(subst $(space),$(comma),$(EXTRAS))]"
	touch $@

run: setup
	$(BIN)/python run.py -m intention=0,1,2

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

# The paper's recipes. WAH's 2,000 epochs are cut to 30, so that both take minutes.
paper: setup
	$(BIN)/python run.py -m intention=each experiment=paper_wah trainer.max_epochs=30 hydra/launcher=parallel
	$(BIN)/python run.py -m intention=each experiment=paper_keyboard_mouse hydra/launcher=parallel

bench: setup
	$(INSTALL) --editable ".[bench]"
	$(BIN)/python -m experiments.bench_samplers
	$(BIN)/python -m experiments.bench_training
	test -z "$$INTENTINF_TEST_DATA" || $(BIN)/python -m experiments.bench_fit
	$(BIN)/python -m experiments.bench_reading
	test -z "$$INTENTINF_TEST_DATA" || $(BIN)/python -m experiments.bench_live
	$(BIN)/python -m experiments.bench_commands

gpu-check: $(VENV)/.installed
	$(BIN)/python -m experiments.gpu_check

# The pins are constraints, so pip installs torch's CUDA packages only beside a build that needs them.
lock:
	echo "torch==2.13.0" | $(BIN)/uv pip compile pyproject.toml --constraint - --quiet --universal \
		--python-version 3.11 $(EXTRAS:%=--extra %) --no-annotate \
		--custom-compile-command "make lock" --output-file constraints.txt
