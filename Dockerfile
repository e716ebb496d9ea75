# One image for the worker (the default command), `turnkeep serve` and `turnkeep migrate`.
FROM python:3.11-slim AS build
ARG EXTRAS=postgres,http
COPY . /source
RUN python -m venv /opt/turnkeep \
    && /opt/turnkeep/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/turnkeep /opt/turnkeep
RUN useradd --uid 10001 --no-create-home turnkeep
WORKDIR /app
COPY worker.py .
ENV PATH=/opt/turnkeep/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TURNKEEP_MONITOR_ADDRESS=0.0.0.0:9464
USER 10001
EXPOSE 8080 9464
HEALTHCHECK --start-period=30s --timeout=6s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["turnkeep"]
CMD ["worker", "worker:app"]
