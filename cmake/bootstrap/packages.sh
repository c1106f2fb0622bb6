# shellcheck shell=bash disable=SC2034  # the scripts that source this file use its lists
# The packages of Debian and Ubuntu behind each task.

readonly build_packages=(g++ cmake make ninja-build ccache libopenmpi-dev openmpi-bin libhdf5-dev libnetcdf-dev
  libfmt-dev libtomlplusplus-dev libcli11-dev nlohmann-json3-dev zlib1g-dev liblzma-dev libopenblas-dev libprotozero-dev
  libicu-dev libjpeg-dev libpng-dev patch python3-venv)
readonly openmp_packages=(libfftw3-dev gfortran)
readonly simulator_packages=(libfftw3-dev libzstd1)
readonly plot_packages=(python3 python3-numpy python3-matplotlib python3-netcdf4)
readonly test_packages=(libgtest-dev libgmock-dev python3-pytest python3-xarray python3-h5py python3-onnx python3-pil
  python3-ase python3-mpi4py python3-dev pybind11-dev netcdf-bin)
# Their tests skip on a release that lacks them.
readonly optional_packages=(python3-mdanalysis python3-phonopy cdo)
readonly debian_tools=(dpkg-dev file)
readonly lint_packages=(git clang-format clang-tidy libomp-dev shellcheck python3-venv)

# Prints the family and code name of a system whose packages will do: Debian from 12, Ubuntu from 24.04, and Ubuntu
# 24.04's derivatives. Fails on any other.
apt_system() (
  ID='' VERSION_ID='' VERSION_CODENAME='' UBUNTU_CODENAME=''
  # shellcheck disable=SC1090
  command -v apt-get >/dev/null && . "${MILLRACE_OS_RELEASE:-/etc/os-release}" 2>/dev/null || exit 1
  local major=${VERSION_ID%%.*}
  if [[ $ID == debian ]] && ((${major:-99} >= 12)); then # testing has no number
    echo "debian $VERSION_CODENAME"
  elif [[ $UBUNTU_CODENAME == noble ]] || { [[ $ID == ubuntu ]] && ((major >= 24)); }; then
    echo "ubuntu $UBUNTU_CODENAME"
  else
    exit 1
  fi
)

has_apt() { apt_system >/dev/null; }

is_installed() { dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

# Without those of optional_packages that this release lacks. Call it once the package lists are there.
obtainable() {
  local package
  for package in "$@"; do
    [[ " ${optional_packages[*]} " == *" $package "* && -z $(apt-cache madison "$package") ]] || echo "$package"
  done
}

install_missing() {
  local package missing=() as_root=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  # With package lists at hand, a package that the release lacks is no reason to ask for root on every run.
  if ((${#missing[@]})) && [[ -n $(apt-cache madison cmake) ]]; then
    mapfile -t missing < <(obtainable "${missing[@]}")
  fi
  ((${#missing[@]})) || return 0

  say "Installing packages: ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! sudo true; then
      die "that needs root, and sudo did not work. Add --conda, or provide the libraries yourself and add" \
        "--no-install, or have this run as root:"$'\n'"  apt-get install ${missing[*]}"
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
  mapfile -t missing < <(obtainable "${missing[@]}")
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null ||
    die "apt-get could not install ${missing[*]}$([[ $(apt_system) != ubuntu* ]] || echo '; is universe enabled?')"
}
