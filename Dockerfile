# One image to train, update and serve with. docs/operations.md says how to run it.

FROM python:3.13-slim AS build
ARG EXTRAS=serve,postgres
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/graphcf && /opt/graphcf/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.13-slim
COPY --from=build /opt/graphcf /opt/graphcf
# Kernels are compiled for the processor that runs them, so on first use. A volume keeps them.
ENV PATH=/opt/graphcf/bin:$PATH NUMBA_CACHE_DIR=/var/cache/graphcf
# Anyone may write the cache, so that --user can name the owner of the models.
RUN useradd --uid 1000 graphcf && install -d -o graphcf /models && install -d -m 1777 "$NUMBA_CACHE_DIR"
USER 1000
WORKDIR /models
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["graphcf"]
# It refuses to start without GRAPHCF_TOKEN.
CMD ["serve", "shop.graphcf", "--host", "0.0.0.0"]
