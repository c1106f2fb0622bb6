#include "core/driver/program.hpp"

int main(int argc, char** argv) {
  const std::vector<millrace::Verb> verbs = {};
  return millrace::run_program(argc, argv, {"millrace-nnp", "Neural potentials: fit, train and evaluate them"}, verbs);
}
