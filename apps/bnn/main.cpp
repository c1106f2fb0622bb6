#include "core/driver/program.hpp"
#include "physics/bnn/verbs/verbs.hpp"

int main(int argc, char** argv) {
  return millrace::run_program(argc, argv, {"millrace-bnn", "Ensembles of binarized neural networks"},
                               {millrace::bnn::infer_verb(), millrace::bnn::bench_verb()});
}
