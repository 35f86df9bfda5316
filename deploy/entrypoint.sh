#!/bin/sh
# numba ignores a cache that it cannot write to, and the image is read-only. So it gets a copy.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "${BUILT_KERNELS:-/opt/streamnb/kernels}/." "$NUMBA_CACHE_DIR"
exec streamnb "$@"
