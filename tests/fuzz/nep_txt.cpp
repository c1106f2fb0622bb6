// NEP models. One that is taken has the numbers that its shape calls for.
#include "physics/potential/nep/model_file.hpp"
#include "tests/fuzz/target.hpp"

void millrace::fuzz::parse(std::string_view bytes) {
  const auto model = potential::detail::read_nep(file_in_memory(bytes));
  require(std::ssize(model.parameters) == model.architecture.parameters() &&
              std::ssize(model.scaler) == model.architecture.descriptors(),
          "the numbers do not fit the shape");
}
