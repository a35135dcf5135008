# `docker build .` makes the server. The Supervisor cannot name a stage, but it alone passes
# BUILD_VERSION, so that chooses the add-on.
ARG BUILD_VERSION=""


FROM python:3.13-slim-trixie AS build

# For the native kernel.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# A file in requirements/: piper has the standby (GPL-3.0), base has not, and qwen adds Qwen3.
ARG VARIANT=piper
WORKDIR /source
COPY requirements/${VARIANT}.txt requirements.txt
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt

# A torchaudio made for another torch stops the Qwen library from loading. Nothing here uses it.
RUN /opt/venv/bin/python -c 'import torchaudio' 2>/dev/null \
    || rm -f /opt/venv/lib/python*/site-packages/torchaudio/lib/*.so

COPY pyproject.toml setup.py README.md LICENSE ./
COPY wyoming_pockettts wyoming_pockettts
RUN POCKET_KERNEL_REQUIRED=1 /opt/venv/bin/pip install --no-cache-dir --no-deps . \
    && /opt/venv/bin/pip check


FROM python:3.13-slim-trixie AS installed

COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
HEALTHCHECK --interval=30s --timeout=30s --start-period=10m \
    CMD ["python", "-P", "-m", "wyoming_pockettts.cli.health"]


FROM installed AS image-addon

# It stays root, as the Supervisor's /data and /share belong to root.
CMD ["python", "-P", "-m", "wyoming_pockettts.cli.addon"]


FROM installed AS image

RUN useradd --uid 1000 --home-dir /data --no-create-home pockettts \
    && install --directory --owner pockettts --group pockettts /data
ENV HOME=/data POCKETTTS_DATA_DIR=/data
USER 1000:1000
WORKDIR /data
VOLUME /data
# Wyoming, HTTP and announcement audio.
EXPOSE 10200 10201 10202
ENTRYPOINT ["wyoming-pockettts"]


# hadolint ignore=DL3006
FROM image${BUILD_VERSION:+-addon}
