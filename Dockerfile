ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
# Bytecode is made here, as the root is read-only at run time; not for kubernetes' generated APIs, which go unused.
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-deps --no-compile -r requirements.txt \
 && python -m compileall -q -j 0 -x '/kubernetes/(aio/|client/(api|models)/[a-z])' /opt/venv/lib
COPY pyproject.toml README.md LICENSE ./
COPY webhook webhook
RUN /opt/venv/bin/pip install --no-deps . && /opt/venv/bin/pip check
# The same relative path as given to `crdhook manifests --app`.
ARG APP=conversions
COPY ${APP} /app/${APP}
# Readable by all, whatever the checkout's umask.
RUN /opt/venv/bin/python -m compileall -q /app && chmod -R a+rX /app
# The CEL engine adds 60 MB, so only an app that has CEL rules gets it.
COPY requirements-cel.txt ./
RUN cd /app && /opt/venv/bin/crdhook manifests --app="${APP}" --only=crds >/src/crds.yaml \
 && if grep -q x-kubernetes-validations /src/crds.yaml; then /opt/venv/bin/pip install --no-deps -r /src/requirements-cel.txt; fi

FROM ${BASE_IMAGE}
COPY --from=build /opt/venv /opt/venv
COPY --from=build /app /app
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 65532:65532
EXPOSE 9443 8081
ENTRYPOINT ["crdhook"]
CMD ["serve", "--host=", "--cert-dir=/tmp/certs"]
