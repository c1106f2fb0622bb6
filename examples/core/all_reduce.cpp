// Adds a vector over the ranks, through shared memory within a node: mpirun -n 4 example_all_reduce

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "core/comm/collectives.hpp"

bool sum_is_right() {
  const millrace::Communicator world = millrace::Communicator::world();
  millrace::Collectives collectives(world);
  std::vector<double> values(100'000, world.rank() + 1.0);
  collectives.all_reduce(std::span(values), millrace::ReduceOp::sum);

  if (world.rank() == 0) std::printf("The numbers 1 to %d add up to %g\n", world.size(), values.front());
  return std::ranges::count(values, world.size() * (world.size() + 1) / 2.0) == std::ssize(values);
}

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const bool right = sum_is_right();  // Communicators must be gone before MPI is.
  MPI_Finalize();
  return right ? 0 : 1;
}
