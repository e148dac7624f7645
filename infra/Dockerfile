# The image for every node. From the repository's root:
#   docker build -f infra/Dockerfile -t glowkit .
FROM python:3.11-bookworm

# bpy links against these even with no display. Ray's cluster launcher needs rsync and tmux.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libegl1 libgl1 libsm6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxxf86vm1 rsync tmux \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/glowkit
COPY pyproject.toml README.md LICENSE ./
COPY glowkit glowkit
RUN pip install --no-cache-dir ".[cluster]" boto3

# Cycles' OptiX backend needs the driver's graphics libraries as well as compute.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
# With usage reports off, Ray still sends one to say so. The URL keeps that on the machine.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:8265/
WORKDIR /root
