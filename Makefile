# Every target sets up .venv by itself. To use a ready environment as it is, add VENV=its/folder.
PYTHON = python3
VENV = .venv
BIN = $(VENV)/bin
PACKAGE = .[test,lint]
ENVIRONMENT = $(if $(filter .venv,$(VENV)),.venv/installed)

# make demo SOURCE=my/photos OPTIONS="--resize 128"
# Only the sample is split by default, since another source may have splits of its own.
SOURCE =
OPTIONS = --resize 224$(if $(SOURCE),, --splits train=0.9,val=0.1)

# make test ARGS="-k coco"; make bench ARGS="web-photos load"
ARGS =

# Tests that kill real processes, install the package, or make many whole runs, as on a store.
# Without them, `make test` stays short.
SLOW_TESTS = tests/crashes tests/pipelines/launch/test_dataflow_offline.py tests/test_install.py \
	tests/output/reuse tests/pipelines/test_convert_rerun.py tests/transforms/test_like_convert.py \
	tests/storage/test_store_commands.py tests/storage/test_store_dialects.py \
	tests/storage/test_store_lease.py tests/readers/test_python_hosts.py \
	tests/cli/test_command_line.py tests/cli/test_command_folders.py \
	tests/media/test_video_runs.py \
	tests/pipelines/test_sequence_by.py tests/readers/test_load_mirrored.py
PARALLEL_PYTEST = $(BIN)/python -m pytest -n 2 --dist loadfile

# What the tests on real runners download. Flink's version is in tests/runners/pom.xml.
RUNNERS = .runners
PRISM_VERSION = v2.78.0
PRISM = $(RUNNERS)/prism-$(PRISM_VERSION)/prism
ISOLATED_PYTEST = tests/runners/isolated $(BIN)/python -m pytest

# Airflow's pins conflict with Beam's, so it gets an environment of its own.
AIRFLOW = $(RUNNERS)/airflow
AIRFLOW_REQUIREMENTS = tests/schedulers/airflow-requirements.txt
AIRFLOW_CONSTRAINTS = tests/schedulers/airflow-constraints.txt

# Other tools that read our output. The pins are installed as listed, with no dependencies, since
# the Model Garden asks for an older TensorFlow and much that its decoders never import.
ECOSYSTEM = $(RUNNERS)/ecosystem
ECOSYSTEM_CONSTRAINTS = tests/ecosystem/constraints.txt
MODEL_GARDEN = tf-models-official==2.20.0
MODEL = timm/resnet18.a1_in1k
MODEL_CACHE = HF_HUB_CACHE=$(abspath $(ECOSYSTEM))/models

# A PostgreSQL server: conda-forge's where micromamba can install it, and otherwise Debian's.
POSTGRES = $(RUNNERS)/postgres
POSTGRES_TESTS = tests/sources/database/test_postgres.py

# The oldest versions that pyproject.toml allows. Only uv can pick them.
LOWEST = $(RUNNERS)/lowest

# $(call install,FOLDER,ARGUMENTS) makes an environment and fills it. uv is much the faster, but
# only pip reads pip.conf, so pip takes over where uv fails.
UV = uv==0.13.15
BYTECODE = --compile-bytecode
define install
test -x $(1)/bin/pip || $(PYTHON) -m venv $(1)
{ $(1)/bin/pip install --quiet $(UV) && \
	$(1)/bin/uv pip install --quiet --system-certs $(BYTECODE) --python $(1) $(2); } || \
	$(1)/bin/pip install --quiet $(2)
endef

.PHONY: demo test slow-test flink-test prism-test airflow-test ecosystem-test lowest-test
.PHONY: flink-jars prism ecosystem postgres-test lint bench tfdv cleanvision writers constraints
.PHONY: img2dataset

demo: $(ENVIRONMENT)
	$(if $(SOURCE),,$(BIN)/python examples/make_sample.py demo/shapes)
	$(BIN)/shardmill convert "$(or $(SOURCE),demo/shapes)" demo/shards --overwrite $(OPTIONS)
	$(BIN)/shardmill validate demo/shards --report demo/report

test: $(ENVIRONMENT)
	$(PARALLEL_PYTEST) $(addprefix --ignore ,$(SLOW_TESTS)) --ignore tests/runners \
		--ignore tests/ecosystem --ignore tests/schedulers/test_airflow.py \
		--ignore tests/test_libraries.py --ignore $(POSTGRES_TESTS) $(ARGS)

slow-test: $(ENVIRONMENT)
	$(PARALLEL_PYTEST) $(SLOW_TESTS) $(ARGS)

flink-test: $(ENVIRONMENT) flink-jars
	FLINK_JARS=$(abspath $(RUNNERS)/flink) $(ISOLATED_PYTEST) tests/runners/test_flink.py $(ARGS)

prism-test: $(ENVIRONMENT) prism
	PRISM=$(abspath $(PRISM)) $(ISOLATED_PYTEST) tests/runners/test_prism.py $(ARGS)

airflow-test: $(ENVIRONMENT) $(AIRFLOW)/installed
	AIRFLOW=$(abspath $(AIRFLOW)) $(ISOLATED_PYTEST) tests/schedulers/test_airflow.py $(ARGS)

postgres-test: $(ENVIRONMENT) $(POSTGRES)/installed
	POSTGRES=$(abspath $(POSTGRES))/bin $(BIN)/python -m pytest $(POSTGRES_TESTS) $(ARGS)

ecosystem-test: ecosystem
	ECOSYSTEM=1 HF_HUB_OFFLINE=1 $(MODEL_CACHE) PYTHONDONTWRITEBYTECODE= tests/runners/isolated \
		$(ECOSYSTEM)/bin/python -m pytest tests/ecosystem $(ARGS)

lowest-test: $(LOWEST)/installed
	PYTHONDONTWRITEBYTECODE= $(LOWEST)/bin/python -m pytest --noconftest tests/test_libraries.py $(ARGS)

ecosystem: $(ECOSYSTEM)/installed $(ECOSYSTEM)/models/fetched
flink-jars: $(RUNNERS)/flink/fetched
prism: $(PRISM)

lint: $(ENVIRONMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(ENVIRONMENT)
	@$(BIN)/python -m benchmarks $(ARGS)

# The peer for `validate` in `make bench`. It needs an older TensorFlow, and so its own environment.
tfdv:
	$(call install,.bench/tfdv,tensorflow-data-validation==1.16.1 dill "setuptools<80")

# The peer for `make bench ARGS="planted --photos DIR"`.
cleanvision:
	$(call install,.bench/cleanvision,cleanvision==0.3.7)

# The peers for `make bench ARGS="to-webdataset to-parquet"`. With torch, they would start slower.
writers:
	$(call install,.bench/writers,-c $(ECOSYSTEM_CONSTRAINTS) datasets pillow webdataset)

# The peer for `make bench ARGS=urls`.
img2dataset:
	$(call install,.bench/img2dataset,img2dataset==1.47.0)

# Pins the newest versions that suit every supported Python. UPGRADE= keeps the pins that still fit.
UPGRADE = --upgrade
COMPILE = $(BIN)/uv pip compile --system-certs --universal --python-version 3.11 \
	--fork-strategy fewest --no-header --no-annotate --quiet $(UPGRADE)
constraints:
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet $(UV)
	$(COMPILE) pyproject.toml --all-extras -o constraints.txt
	$(COMPILE) $(AIRFLOW_REQUIREMENTS) -o $(AIRFLOW_CONSTRAINTS)
	$(COMPILE) pyproject.toml --extra models tests/ecosystem/requirements.txt -c constraints.txt \
		--no-emit-package triton -o $(ECOSYSTEM_CONSTRAINTS)

$(AIRFLOW)/installed: $(AIRFLOW_REQUIREMENTS) $(AIRFLOW_CONSTRAINTS)
	$(call install,$(AIRFLOW),-c $(AIRFLOW_CONSTRAINTS) -r $(AIRFLOW_REQUIREMENTS))
	touch $@

# The tests import little of what is installed, so they compile it as they go.
$(ECOSYSTEM)/installed: BYTECODE =
$(ECOSYSTEM)/installed: pyproject.toml $(ECOSYSTEM_CONSTRAINTS)
	$(call install,$(ECOSYSTEM),--no-deps -r $(ECOSYSTEM_CONSTRAINTS) $(MODEL_GARDEN) -e .)
	touch $@

# The tests have no network.
$(ECOSYSTEM)/models/fetched: | $(ECOSYSTEM)/installed
	$(MODEL_CACHE) $(ECOSYSTEM)/bin/hf download --quiet \
		$(MODEL) config.json model.safetensors
	touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet $(UV)
	$(LOWEST)/bin/uv pip install --quiet --system-certs --python $(LOWEST) --only-binary :all: \
		--resolution lowest-direct -e . "pytest>=8"
	touch $@

$(RUNNERS)/flink/fetched: tests/runners/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< -DoutputDirectory=$(abspath $(@D)) \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	touch $@

$(POSTGRES)/installed:
	rm -rf $(@D)
	{ command -v micromamba >/dev/null && micromamba create --quiet --yes \
		--prefix $(abspath $(@D)) --override-channels --channel conda-forge postgresql; } || \
	{ rm -rf $(@D) && mkdir -p $(@D) && \
		ln -s "$$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)" $(@D)/bin; } || true
	@test -x $(@D)/bin/initdb || { echo "Install micromamba, or Debian's postgresql." >&2; exit 1; }
	touch $@

$(PRISM):
	GOBIN=$(abspath $(@D)) go install github.com/apache/beam/sdks/v2/go/cmd/prism@$(PRISM_VERSION)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one: make PYTHON=python3.12" >&2; exit 1; }
	@echo "Installing into .venv, which can take a few minutes the first time."
	$(call install,.venv,-c constraints.txt -e "$(PACKAGE)")
	touch $@
