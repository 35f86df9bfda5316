# From the repository's root: docker build -f deploy/Dockerfile -t streamnb .
FROM python:3.11-slim AS base

# numba keys its cache by the processor's model, so kernels built for the build machine would be compiled again on any
# other. "generic" runs everywhere. If all your machines have AVX2, build with --build-arg CPU=x86-64-v3.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    PATH=/opt/streamnb/bin:$PATH


FROM base AS build

COPY pyproject.toml constraints.txt README.md /source/
COPY streamnb /source/streamnb
RUN python -m venv /opt/streamnb && pip install --no-cache-dir --constraint /source/constraints.txt "/source[msk,protobuf]"
COPY deploy/compile_kernels.py /source/
RUN NUMBA_CACHE_DIR=/opt/streamnb/kernels python -P /source/compile_kernels.py && chmod -R a+rX /opt/streamnb/kernels


FROM base

COPY --from=build /opt/streamnb /opt/streamnb
COPY --chmod=755 deploy/entrypoint.sh /usr/local/bin/entrypoint
RUN useradd --uid 10001 --user-group --home-dir /var/lib/streamnb streamnb \
    && install -d -o streamnb -g streamnb -m 700 /var/lib/streamnb

USER 10001:10001
WORKDIR /etc/streamnb
ENV NUMBA_CACHE_DIR=/tmp/kernels
VOLUME /var/lib/streamnb
EXPOSE 9464
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/healthz')"]
ENTRYPOINT ["entrypoint"]
CMD ["run"]
