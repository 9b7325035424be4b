#!/usr/bin/env bash
# toolchain.sh amd64|arm64 installs into .cache/toolchain-ARCH a C compiler whose programs run on glibc 2.17,
# for the NVML probe of a release. Needs micromamba.
# shellcheck source=scripts/env/lib.sh
. "$(dirname "$0")/lib.sh"

case ${1:-} in
  amd64) platform=linux-64 ;;
  arm64) platform=linux-aarch64 ;;
  *) die "give amd64 or arm64." ;;
esac
pins=("gcc_impl_$platform=15.2.0" "sysroot_$platform=2.17")

install_toolchain() {
  need micromamba "See https://mamba.readthedocs.io."
  conda_create "$1" "${pins[@]}"
  # conda's compiler would write its own directory into every program as a search path for libraries.
  find "$1/lib/gcc" -name specs -exec sed -i -E 's/-rpath [^ }]+//g' {} +
}

provide "toolchain-$1" "${pins[*]} no-rpath" install_toolchain
