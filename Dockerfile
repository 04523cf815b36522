ARG BASE_IMAGE=nvidia/cuda:13.0.3-base-ubuntu24.04@sha256:7c7413a56200486f71f181cad9310f6fd31b6bb21816ade15fc9c1e1e927a5c1
FROM ${BASE_IMAGE}

# The archive drops superseded versions, so a pin here would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates python3 python3-venv \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:$PATH
COPY requirements.lock /opt/artifact/
RUN python3 -m venv /opt/venv && pip install --no-cache-dir --no-deps -r /opt/artifact/requirements.lock

COPY . /opt/artifact
RUN pip install --no-cache-dir --no-deps --no-build-isolation /opt/artifact \
 && install -d -m 1777 /work /models

# Torch needs USER where the user id has no passwd entry. Every cache is in a folder that any user may write.
ENV USER=reviewer \
    HOME=/tmp \
    HF_HOME=/models \
    ARTIFACT_STORE=/work/store \
    ARTIFACT_CONTAINER=1 \
    DVC_NO_ANALYTICS=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1
WORKDIR /work
ENTRYPOINT ["artifact"]
CMD ["--help"]
