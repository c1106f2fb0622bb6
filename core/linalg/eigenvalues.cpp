#include "core/linalg/eigenvalues.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

// The last two are the lengths of the first two.
extern "C" void zheev_(const char*, const char*, const int*, std::complex<double>*, const int*, double*,
                       std::complex<double>*, const int*, double*, int*, std::size_t, std::size_t);

namespace millrace::internal {

// The transpose has the same eigenvalues, so LAPACK's column order does not matter.
std::vector<double> eigenvalues(std::vector<std::complex<double>> matrix, int size) {
  const int room = 64 * size;
  std::vector<std::complex<double>> work(room);
  std::vector<double> values(size), real_work(room);
  int status = 0;
  zheev_("N", "L", &size, matrix.data(), &size, values.data(), work.data(), &room, real_work.data(), &status, 1, 1);
  if (status != 0) throw RunError(concat("found no eigenvalues of a matrix (LAPACK status ", status, ")"));
  return values;
}

}  // namespace millrace::internal
