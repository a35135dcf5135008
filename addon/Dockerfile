# The Supervisor builds this with only this folder in sight, so script/sync-addon keeps a copy of
# the project in package/.
FROM python:3.13-slim-trixie

COPY package/requirements.txt /app/
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: \
        --requirement /app/requirements.txt

ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/app PYTHONUNBUFFERED=1
COPY package/ /app/
RUN python -m compileall -q /app

HEALTHCHECK --interval=30s --timeout=30s --start-period=10m \
    CMD ["python", "-m", "wyoming_pockettts.supervisor.health"]

# It stays root, as the Supervisor's /data and /share belong to root.
CMD ["python", "-m", "wyoming_pockettts.supervisor"]
