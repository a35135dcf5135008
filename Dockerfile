FROM python:3.13-slim-trixie AS build

# A file in requirements/: piper has the standby (GPL-3.0), base has not, and qwen adds Qwen3.
ARG VARIANT=piper
WORKDIR /source
COPY requirements/${VARIANT}.txt requirements.txt
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt

# A torchaudio made for another torch stops the Qwen library from loading. Nothing here uses it.
RUN /opt/venv/bin/python -c 'import torchaudio' 2>/dev/null \
    || rm -f /opt/venv/lib/python*/site-packages/torchaudio/lib/*.so

COPY pyproject.toml README.md LICENSE ./
COPY wyoming_pockettts wyoming_pockettts
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps . \
    && /opt/venv/bin/pip check


FROM python:3.13-slim-trixie

RUN useradd --uid 1000 --home-dir /data --no-create-home pockettts \
    && install --directory --owner pockettts --group pockettts /data
COPY --from=build /opt/venv /opt/venv

ENV PATH=/opt/venv/bin:$PATH HOME=/data POCKETTTS_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /data
VOLUME /data
# Wyoming, HTTP and announcement audio.
EXPOSE 10200 10201 10202

HEALTHCHECK --interval=30s --timeout=30s --start-period=10m \
    CMD ["python", "-P", "-m", "wyoming_pockettts.supervisor.health"]
ENTRYPOINT ["wyoming-pockettts"]
