# The commands of the README. Each installs what is missing, and builds.

BUILD_PACKAGES = g++ cmake ninja-build ccache pkg-config libhwy-dev libprotozero-dev libfmt-dev \
  libcli11-dev nlohmann-json3-dev libre2-dev libutf8proc-dev zlib1g-dev \
  libpng-dev libjpeg62-turbo-dev libwebp-dev libtiff-dev libdeflate-dev node-dagre-layout
TEST_PACKAGES = chromium graphviz \
  dpkg-dev file libgtest-dev libgmock-dev python3-dev python3-venv

VENV = build/venv
JOBS = $(shell nproc)

.PHONY: demo test wheel check-all packages test-build random-graphs site surface clean

demo: packages
	cmake --preset release
	cmake --build --preset release -j $(JOBS) --target sard_cli
	build/release/bin/sard run examples/digits/digits.onnx -i examples/digits/digit.png \
	  --labels examples/digits/labels.txt

test: test-build
	ctest --preset test -j $(JOBS)
	PATH=$(CURDIR)/build/test/bin:$$PATH PYTHONPATH=$(CURDIR)/build/test/python \
	  $(VENV)/bin/python -m pytest -q -n $(JOBS)

# The sdist and the manylinux wheels, in dist/.
wheel:
	scripts/build-wheels

# All that CI checks, and then the slow checks.
check-all:
	.ci/run
	.ci/slow

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

# Judges new random graphs: make random-graphs COUNT=100000
COUNT = 20000
random-graphs: test-build
	PYTHONPATH=$(CURDIR)/build/test/python:tests $(VENV)/bin/python -m random_graphs $(COUNT)

site: $(VENV)/ready
	$(VENV)/bin/python -m mkdocs build

# Rewrites the lists of what is public, after a deliberate change.
surface: test-build
	PATH=$(CURDIR)/build/test/bin:$$PATH PYTHONPATH=$(CURDIR)/build/test/python \
	  SARD_REWRITE_SURFACE=1 $(VENV)/bin/python -m pytest -q tests/surface

test-build: $(VENV)/ready
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	cmake --preset test $(CMAKE_OPTIONS)
	cmake --build --preset test -j $(JOBS)

$(VENV)/ready: pyproject.toml
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	python3 -m venv $(VENV)
	python3 scripts/requirements.py > $(VENV)/requirements.txt
	$(VENV)/bin/pip install -q -r $(VENV)/requirements.txt
	touch $@

clean:
	rm -rf build
