# From the repository's root: docker build -f deploy/Dockerfile -t streamproc .
FROM python:3.11-slim

# numba's cache holds for one kind of CPU only, so the kernels are compiled for a generic one.
ENV PATH=/opt/streamproc/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PYTHONUNBUFFERED=1 \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/var/cache/streamproc \
    STREAMPROC_DATA_DIR=/var/lib/streamproc

COPY deploy/constraints.txt /opt/
RUN python -m venv /opt/streamproc \
    && pip install --no-deps --no-compile --requirement /opt/constraints.txt \
    && groupadd --gid 10001 streamproc \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp streamproc \
    && install -d -o streamproc -g streamproc "$STREAMPROC_DATA_DIR"

# pip check fails the build if constraints.txt lacks a dependency. Warming runs as root, so that it also
# leaves bytecode for the part of the libraries that a worker imports.
COPY . /src
RUN pip install --no-deps /src && pip check && rm -r /src \
    && python -m streamproc.worker.warm \
    && python -c "import streamproc.cli.run, streamproc.worker.worker, streamproc.web.server" \
    && chown -R streamproc: "$NUMBA_CACHE_DIR"

USER 10001:10001
WORKDIR /var/lib/streamproc
ENTRYPOINT ["streamproc"]
CMD ["run"]
