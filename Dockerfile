ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-deps -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY webhook webhook
RUN /opt/venv/bin/pip install --no-deps . && /opt/venv/bin/pip check
# The same relative path as given to `crdhook manifests --app`.
ARG APP=conversions
COPY ${APP} /app/${APP}
# Compiled here because the root is read-only at run time; readable by all, whatever the checkout's umask.
RUN /opt/venv/bin/python -m compileall -q /app && chmod -R a+rX /app

FROM ${BASE_IMAGE}
COPY --from=build /opt/venv /opt/venv
COPY --from=build /app /app
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 65532:65532
EXPOSE 9443 8081
ENTRYPOINT ["crdhook"]
CMD ["serve", "--host=", "--cert-dir=/tmp/certs"]
