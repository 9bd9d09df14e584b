# One image for the head and the workers. From the repository's root:
#   docker build -f cluster/Dockerfile -t lrmt:0.2.0 .
FROM prom/prometheus:v3.5.0 AS prometheus
FROM grafana/grafana:12.1.0-ubuntu AS grafana

# CUDA's libraries come with torch's wheels, and the driver comes from the host.
FROM python:3.11-slim-bookworm

# Triton compiles with gcc; Ray's launcher needs rsync, ssh and ps; KubeRay's probes need wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY --from=prometheus /bin/prometheus /usr/local/bin/
COPY --from=grafana /usr/share/grafana /usr/share/grafana
RUN ln -s /usr/share/grafana/bin/grafana /usr/local/bin/grafana

WORKDIR /opt/lrmt
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY lrmt lrmt
ENV PIP_NO_CACHE_DIR=1
RUN pip install -c constraints.txt ".[vllm,cuda]"
COPY jobs jobs
COPY dashboards dashboards

ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=file:///dev/null \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
