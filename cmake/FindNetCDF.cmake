# Defines NetCDF::NetCDF, the C library. It installs a CMake package only when it was itself built with CMake.
find_path(NetCDF_INCLUDE_DIR netcdf.h HINTS ENV NETCDF_DIR PATH_SUFFIXES include)
find_library(NetCDF_LIBRARY netcdf HINTS ENV NETCDF_DIR PATH_SUFFIXES lib)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NetCDF REQUIRED_VARS NetCDF_LIBRARY NetCDF_INCLUDE_DIR)

if(NetCDF_FOUND AND NOT TARGET NetCDF::NetCDF)
  add_library(NetCDF::NetCDF UNKNOWN IMPORTED)
  set_target_properties(NetCDF::NetCDF PROPERTIES
    IMPORTED_LOCATION "${NetCDF_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${NetCDF_INCLUDE_DIR}")
endif()
