#include "core/driver/detail/version.hpp"

#include <H5public.h>
#include <fmt/format.h>

#include "core/build_config.hpp"
#include "core/comm/detail/mpi_session.hpp"

#if MILLRACE_HAVE_NETCDF
#include <netcdf_meta.h>
#endif

namespace millrace::detail {

std::vector<std::string> host_libraries() {
  std::vector<std::string> libraries{mpi_library_version(),
                                     fmt::format("HDF5 {}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE)};
#if MILLRACE_HAVE_NETCDF
  libraries.emplace_back("netCDF " NC_VERSION);
#endif
  return libraries;
}

}  // namespace millrace::detail
