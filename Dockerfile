FROM python:3.15-slim-trixie AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/leastwise UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /src
# Dependencies first, so that a change to the code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-cache --no-dev --extra dask --no-install-project
COPY README.md ./
COPY migrations migrations
COPY app app
RUN uv sync --frozen --no-cache --no-dev --extra dask --no-editable

FROM python:3.15-slim-trixie
# Plots take their fonts from the system, and labels may be in any script.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fontconfig-config fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home leastwise && install -d -o leastwise /data
COPY --from=build /opt/leastwise /opt/leastwise
ENV PATH=/opt/leastwise/bin:$PATH LEASTWISE_DATA_DIR=/data
USER 10001
WORKDIR /home/leastwise
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["leastwise", "serve", "--host", "0.0.0.0"]
