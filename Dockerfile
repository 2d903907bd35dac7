# For a GPU:  docker build --tag resdec-vllm .
# For a CPU:  docker build --tag resdec-vllm:cpu --build-arg BASE_IMAGE=cpu .
ARG BASE_IMAGE=vllm/vllm-openai:v0.36.0
ARG PYTHON_IMAGE=python:3.14-slim-bookworm

# PyPI's vLLM without CUDA's toolkit, for the plugin's CPU platform. Built only if BASE_IMAGE=cpu.
FROM ${PYTHON_IMAGE} AS cpu
# The fused step is compiled at start-up.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -r /var/lib/apt/lists/*
RUN python3 -m pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode vllm==0.36.0

FROM ${BASE_IMAGE}
USER root
# With torch left out of the resolution, nothing can replace it or its CUDA libraries.
RUN --mount=type=bind,target=/source \
    echo torch | uv pip install --system --no-cache --excludes - /source num2words \
    && python3 -c "from resdec_vllm.engine import version; version.require_supported_vllm()"

# The official image has this user. Any other in group 0 can write its home too, as on OpenShift.
RUN { getent passwd 2000 || useradd --uid 2000 --gid 0 --home-dir /home/vllm vllm; } \
    && install --directory --owner 2000 --group 0 --mode 775 /home/vllm /home/vllm/.cache
USER 2000:0
WORKDIR /home/vllm

# One volume at /home/vllm/.cache keeps models and compiled code. torch needs USER for a user
# that has no name.
ENV HOME=/home/vllm \
    USER=vllm \
    TORCHINDUCTOR_CACHE_DIR=/home/vllm/.cache/inductor \
    VLLM_NO_USAGE_STATS=1 \
    RESDEC_HOST=0.0.0.0 \
    RESDEC_GUARD=on

EXPOSE 8000
# The first start downloads a model. Unlike urllib, http.client takes no proxy from the environment.
HEALTHCHECK --start-period=30m --interval=15s --timeout=10s \
    CMD ["python3", "-c", "from http.client import HTTPConnection; c = HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]

# `resdec serve` replaces itself with vLLM, which so gets SIGTERM directly.
ENTRYPOINT ["resdec", "serve"]
