# shellcheck shell=bash disable=SC2034  # the scripts that source this file use its lists
# The Debian 12 packages behind each task.

readonly build_packages=(g++ cmake make ninja-build ccache libopenmpi-dev openmpi-bin libhdf5-dev libnetcdf-dev
  libfmt-dev libtomlplusplus-dev libcli11-dev nlohmann-json3-dev zlib1g-dev liblzma-dev libopenblas-dev libprotozero-dev
  libicu-dev libjpeg-dev libpng-dev)
readonly openmp_packages=(libfftw3-dev gfortran)
readonly cuda_packages=(patch)
readonly simulator_packages=(libfftw3-dev libzstd1)
readonly plot_packages=(python3 python3-numpy python3-matplotlib python3-netcdf4)
readonly test_packages=(libgtest-dev libgmock-dev python3-pytest python3-xarray python3-h5py python3-onnx python3-pil
  python3-ase python3-mdanalysis netcdf-bin cdo)
readonly debian_tools=(dpkg-dev file)
readonly lint_packages=(git clang-format clang-tidy libomp-dev shellcheck python3-venv)

on_debian_12() {
  # shellcheck disable=SC1091
  [[ -r /etc/os-release && $(. /etc/os-release && echo "${ID:-} ${VERSION_ID:-}") == "debian 12" ]] &&
    command -v apt-get >/dev/null
}

list_requirements() {
  cat >&2 <<'END'

Provide these, on PATH and CMAKE_PREFIX_PATH, and run the same command again. spack.yaml installs all of them.
Given a compiler, CMake, MPI, HDF5, BLAS and FFTW, --sources builds the other libraries (docs/installing.md).
  always      a C++20 compiler (g++ 12 or later), CMake 3.22 or later, make, MPI 3, HDF5 with its high-level library,
              Kokkos and Kokkos Kernels 3.4 to 5.x built for the back end, zlib, liblzma, fmt, toml++, CLI11,
              nlohmann-json, ICU,
              BLAS and LAPACK
  OpenMP      FFTW in single and double precision
  --cuda      the CUDA toolkit, 12.3 or later
  optional    netCDF-C (to read netCDF input), protozero (to read ONNX), libjpeg-turbo and libpng (to read images),
              NCCL, ccache
  demo        Python 3 with numpy, matplotlib and netCDF4
  test        the same, and GoogleTest, pytest, xarray, h5py, onnx, Pillow, ASE, MDAnalysis, ncdump, cdo
END
}

install_missing() {
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "Installing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! sudo true; then
      die "that needs root, and sudo did not work. Have this run as root, or provide the libraries yourself and" \
        "add --no-install:"$'\n'"  apt-get install ${missing[*]}"
    fi
    as_root=(sudo)
  fi
  as_root+=(env DEBIAN_FRONTEND=noninteractive)
  local apt=("${as_root[@]}" apt-get -qq -oDPkg::Lock::Timeout=600 -oDpkg::Use-Pty=0 -oAcquire::Retries=3)
  # After an interrupted installation apt refuses to work until dpkg has finished it.
  if [[ -n $(ls -A /var/lib/dpkg/updates) ]]; then "${as_root[@]}" dpkg --configure -a || true; fi
  "${apt[@]}" update || say "Some package lists could not be updated; going on with the others"
  if ! apt-get -qq -oDebug::NoLocking=1 check >/dev/null 2>&1; then
    "${apt[@]}" install -y --no-install-recommends --no-remove --fix-broken >/dev/null
  fi
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null ||
    die "apt-get could not install ${missing[*]}"
}
