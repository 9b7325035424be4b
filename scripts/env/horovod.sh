#!/usr/bin/env bash
# Builds Horovod with gloo into .cache/horovod. Needs Python 3.11, g++ and make.
# Its last release does not compile against current frameworks, so it gets a TensorFlow of its own time.
# shellcheck source=scripts/env/lib.sh
. "$(dirname "$0")/lib.sh"

horovod=horovod==0.28.1
# CMake 4 refuses the build files of Horovod's copy of gloo.
pins=(tensorflow-cpu==2.15.1 numpy==1.26.4 cmake==3.27.9 setuptools==69.5.1 wheel==0.43.0)

install_horovod() {
  need python3.11 "TensorFlow 2.15 has no build for a later Python."
  need g++ "Horovod is compiled from source."
  python3.11 -m venv "$1"
  pip_install "$1" "${pins[@]}"
  echo "Compiling Horovod, which takes several minutes" >&2
  # One job unless told otherwise: Horovod's default of eight takes more memory than a small machine has.
  PATH=$1/bin:$PATH MAKEFLAGS=-j${HOROVOD_BUILD_JOBS:-1} GCE_METADATA_IP=127.0.0.1:9 GCE_METADATA_HOST=127.0.0.1:9 \
    HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1 \
    HOROVOD_WITH_TENSORFLOW=1 HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 \
    pip_install "$1" --no-build-isolation --no-cache-dir "$horovod"
  try_import "$1" horovod.tensorflow
}

provide horovod "$horovod ${pins[*]}" install_horovod
