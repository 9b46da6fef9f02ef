# One image for Dataflow's and Flink's workers, and for the Flex Template's launcher.
# Build it from the repository's root, for amd64, as Dataflow's launcher is:
#   docker build --platform linux/amd64 -f deploy/Dockerfile .

# Both must be those of the environment that launches jobs on this image.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.78.0

FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base AS launcher

# The same wheel that a launch stages: every dependency pinned, and no TensorFlow.
FROM python:${PYTHON_VERSION}-slim AS wheel
ARG BEAM_VERSION
WORKDIR /source
COPY . .
# The pins are one consistent set around one Beam. Another Beam needs other versions below it.
RUN if ! grep -qx "apache-beam==${BEAM_VERSION}" constraints.txt; then \
      echo "apache-beam==${BEAM_VERSION}" > constraints.txt; \
    fi
RUN pip install --no-cache-dir -c constraints.txt ".[all]"
WORKDIR /wheel
RUN python -c "from shardmill.pipelines.launch.wheel import build_wheel; build_wheel('.')"

FROM python:${PYTHON_VERSION}-slim
COPY --from=wheel /source/constraints.txt /wheel/
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir -c /wheel/constraints.txt /wheel/*.whl "apache-beam[gcp]" && pip check
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY deploy/flex_main.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/flex_main.py
ENTRYPOINT ["/opt/apache/beam/boot"]
