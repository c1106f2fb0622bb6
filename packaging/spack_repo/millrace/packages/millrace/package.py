from pathlib import Path

from spack.package import conflicts, depends_on, resource, variant, version, when
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage

MODULES = ("atmosphere", "potential", "bnn")


class Millrace(CMakePackage, CudaPackage):
    """A simulation framework on Kokkos and MPI: a spectral atmosphere, neural potentials and binary networks."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    version("main", branch="main")

    variant("atmosphere", default=True, description="The spectral atmosphere")
    variant("potential", default=True, description="Neural potentials and molecular dynamics")
    variant("bnn", default=True, description="Ensembles of binary networks")
    variant("plot", default=True, description="The Python packages of millrace-plot")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    for library in ("mpi@3:", "hdf5 +hl", "netcdf-c", "blas", "lapack", "zlib-api", "xz", "fmt", "tomlplusplus"):
        depends_on(library)
    depends_on("icu4c")
    depends_on("cli11", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("kokkos@4.2:5 +openmp +serial cxxstd=20")
    depends_on("kokkos-kernels")
    depends_on("fftw precision=float,double", when="~cuda")
    depends_on("kokkos ~cuda", when="~cuda")

    with when("+bnn"):
        # Headers alone, for which Spack has no package.
        resource(
            name="protozero",
            url="https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz",
            sha256="27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99",
            placement="protozero",
        )
        depends_on("libjpeg-turbo")
        depends_on("libpng")

    with when("+plot"):
        for package in ("python@3.9:", "py-numpy", "py-matplotlib", "py-netcdf4"):
            depends_on(package, type=("build", "run"))

    with when("+cuda"):
        conflicts("cuda_arch=none", msg="name the GPU, such as cuda_arch=90")
        depends_on("cuda@12.3:")
        depends_on("kokkos@4.7.01:4 +cuda +wrapper")
        for arch in CudaPackage.cuda_arch_values:
            for library in ("kokkos", "kokkos-kernels", "nccl"):
                depends_on(f"{library} +cuda cuda_arch={arch}", when=f"cuda_arch={arch}")

    def cmake_args(self) -> list[str]:
        return [
            self.define("MILLRACE_BACKEND", "CUDA" if self.spec.satisfies("+cuda") else "OpenMP"),
            # Spack's compiler wrappers add the flags of the target.
            self.define("MILLRACE_CPU_ARCH", "portable"),
            self.define("CMAKE_INCLUDE_PATH", f"{self.stage.source_path}/protozero/include"),
            self.define("MILLRACE_BUILD_TESTS", False),
            self.define("MILLRACE_USE_CCACHE", False),
            *(self.define_from_variant(f"MILLRACE_ENABLE_{name.upper()}", name) for name in MODULES),
        ]
