PYTHON ?= python3
BIN := .venv/bin
RUNTIME := publisher/capsulelog/_runtime/app.js
BROWSER := web_verifier/browser
CHROMIUM := chromium-headless-shell

.PHONY: all demo test lint docs bench wheel chromium

# An installed wheel has bytecode. Without it, every command and worker compiles its source again.
all: $(RUNTIME)
	@$(BIN)/python -m compileall -q publisher web_verifier/capsuleverify

.venv/ready: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements-dev.txt
	$(BIN)/python -c 'import runpy; exit(not runpy.run_path("$(BROWSER)/build_runtime.py")["has_node"]())' \
		|| $(BIN)/pip install --quiet --require-hashes -r $(BROWSER)/node.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@ $(RUNTIME)

# The browser runs a compiled copy of the core.
$(RUNTIME): .venv/ready site_templates/site.css $(wildcard web_verifier/capsuleverify/*.py web_verifier/capsuleverify/*/*.py web_verifier/capsuleverify/*/*/*.py $(BROWSER)/*.* $(BROWSER)/runtime/*.py $(BROWSER)/runtime/*/*.py $(BROWSER)/src/*.js $(BROWSER)/src/*/*.js)
	$(BIN)/python $(BROWSER)/build_runtime.py

demo: all
	$(BIN)/capsulelog demo

# Outside CI, what is repeated in each browser runs in Chromium alone.
test: all chromium
	$(BIN)/pytest -n auto --dist loadfile --no-loadscope-reorder $(if $(CI),,-m "not other_engine")

lint: all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-cache
	$(BIN)/python $(BROWSER)/lint_js.py

docs: all
	$(BIN)/mkdocs build --strict

bench: CHROMIUM := chromium
bench: all chromium
	$(BIN)/python benchmarks/run.py $(GROUPS)

wheel: all
	$(BIN)/hatchling build -t wheel

chromium: .venv/ready
	@command -v $(CHROMIUM) || command -v chromium || command -v chromium-browser \
		|| command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq $(CHROMIUM); } \
		|| $(BIN)/playwright install chromium
