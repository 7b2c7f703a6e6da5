# CUDA, which also runs without a GPU:  docker build -t rag-monitor .
# CPU only, and much smaller:           docker build -t rag-monitor --build-arg TORCH_INDEX_URL=... .
FROM python:3.11-slim AS build

# An index of other PyTorch builds. Left blank, pip installs the usual one, which brings CUDA's libraries.
ARG TORCH_INDEX_URL=""
ARG EXTRAS="parquet,scale"
# 0 leaves the models out, to be mounted at /opt/models.
ARG FETCH_MODELS=1

ENV PATH=/opt/venv/bin:$PATH PIP_CONSTRAINT=/src/constraints.txt HF_HUB_CACHE=/opt/models
WORKDIR /src
COPY constraints.txt ./
# constraints.txt pins the versions.
# hadolint ignore=DL3013
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir ${TORCH_INDEX_URL:+--no-deps --index-url "$TORCH_INDEX_URL"} torch
COPY pyproject.toml README.md ./
COPY monitor monitor
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[$EXTRAS]"
RUN mkdir /opt/models \
    && if [ "$FETCH_MODELS" = 1 ]; then rag-monitor judge fetch; fi \
    && chmod -R a+rX /opt/models


FROM python:3.11-slim

# Triton, which PyTorch uses for some of its GPU kernels, compiles a small C program on first use.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN groupadd --gid 10001 rag-monitor \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /data rag-monitor \
    && install -d -o 10001 -g 10001 -m 0770 /data
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/models /opt/models
ENV PATH=/opt/venv/bin:$PATH HF_HUB_CACHE=/opt/models RAG_MONITOR_WEB__LISTEN=0.0.0.0:9464
# GKE mounts NVIDIA's driver here. Triton would cache under the home folder, which may be read-only.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 TRITON_HOME=/tmp
USER 10001:10001
# Holds the database, and config.toml if you mount one.
WORKDIR /data
VOLUME /data
EXPOSE 9464
# `run` and `worker` write where they listen to this file, for the health check.
ENV RAG_MONITOR_ADDRESS_FILE=/tmp/rag-monitor.address
HEALTHCHECK --start-period=60s CMD ["python", "-m", "monitor.cli.health"]
ENTRYPOINT ["rag-monitor"]
CMD ["run"]
