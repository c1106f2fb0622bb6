# The Debian package that `cpack` makes in the build folder.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME millrace)
set(CPACK_PACKAGE_CONTACT "The Millrace maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Performance-portable simulation framework on Kokkos and MPI")
set(CPACK_PACKAGE_DESCRIPTION "Apps, libraries and headers, built for ${MILLRACE_BACKEND} on the processor \
\"${MILLRACE_CPU_ARCH}\".")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# Plots, and all that find_package(Millrace) looks for.
set(depends python3 python3-numpy python3-matplotlib python3-netcdf4 mpi-default-bin mpi-default-dev libhdf5-dev
  libopenblas-dev libfmt-dev libtomlplusplus-dev zlib1g-dev liblzma-dev libicu-dev)
set(package_of_FFTW libfftw3-dev)
set(package_of_NetCDF libnetcdf-dev)
set(package_of_JPEG libjpeg-dev)
set(package_of_PNG libpng-dev)
foreach(library FFTW NetCDF JPEG PNG)
  if(${library}_FOUND)
    list(APPEND depends ${package_of_${library}})
  endif()
endforeach()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, cmake, make")
include(CPack)
