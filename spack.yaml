# Millrace, and all that it and its tests need, for a cluster:
#
#   spack env activate . && spack install
#
# For GPUs, first export MILLRACE_CUDA_ARCH=80 (A100) or 90 (H100).
spack:
  repos:
    millrace: packaging/spack_repo/millrace
  definitions:
    - backend:
        - millrace ~cuda
        - kokkos@4.2:5 +openmp +serial cxxstd=20
        - kokkos-kernels +blas
        - fftw precision=float,double ~mpi
      when: "'MILLRACE_CUDA_ARCH' not in env"
    - backend:
        - millrace +cuda cuda_arch=80
        - kokkos@4.7.01:4 +cuda +wrapper +openmp +serial cxxstd=20 cuda_arch=80
        - kokkos-kernels +cuda +cublas cuda_arch=80
        - nccl cuda_arch=80
      when: env.get('MILLRACE_CUDA_ARCH') == '80'
    - backend:
        - millrace +cuda cuda_arch=90
        - kokkos@4.7.01:4 +cuda +wrapper +openmp +serial cxxstd=20 cuda_arch=90
        - kokkos-kernels +cuda +cublas cuda_arch=90
        - nccl cuda_arch=90
      when: env.get('MILLRACE_CUDA_ARCH') == '90'
  specs:
    - $backend
    - "cmake@3.22:"
    - ninja
    - mpi
    - hdf5 +hl ~mpi
    - netcdf-c ~mpi
    - libjpeg-turbo
    - libpng
    - openblas
    - icu4c
    - xz
    - zlib-api
    - fmt
    - tomlplusplus
    - cli11
    - nlohmann-json
    # Plots and tests.
    - py-matplotlib
    - py-netcdf4 ~mpi
    - googletest +gmock
    - py-pytest
    - py-pillow +jpeg +zlib
    - py-onnx
    - py-xarray
    - py-ase
    - py-mdanalysis
    - py-h5py ~mpi
    - cdo
  concretizer:
    unify: true
  view: true
