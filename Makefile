# `make demo` and `make test` set up .venv themselves. Source your ROS 2 first, if you have one.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# A sourced ROS 2 needs the system's Python packages, and a Jetson keeps its own torch there.
VENV_FLAGS := $(if $(AMENT_PREFIX_PATH),--system-site-packages)
PINS := $(if $(filter humble,$(ROS_DISTRO)),'numpy<2')

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/displace demo

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): setup.py requirements.txt CMakeLists.txt $(wildcard cmake/* msg/* scripts/* srv/*)
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	$(BIN)/pip install --editable '.[all,dev]' $(PINS)
	touch $@
