PYTHON ?= python3
VENV ?= .venv
# cu12 or cu13 adds numba-cuda, for a GPU: make lab CUDA=cu13
CUDA ?=
LEVEL ?= 0
EXTRAS ?= test

comma := ,
WANTED := $(EXTRAS)$(if $(CUDA),$(comma)$(CUDA))
READY := $(VENV)/.installed-$(subst $(comma),-,$(WANTED))
# What the notebooks' folder holds besides the course.
HIDDEN := __pycache__ $(notdir $(wildcard notebooks/*.py))

.PHONY: lab test install

lab: $(READY)
	$(VENV)/bin/python -m lab open notebooks $(HIDDEN:%=--ContentsManager.hide_globs=%) $(ARGS)

test: $(READY)
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist loadscope --level $(LEVEL) \
		--nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg $(ARGS)

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -e ".[$(WANTED)]"
	touch $@
