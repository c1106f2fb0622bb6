#pragma once

#include <memory>

#include "core/driver/module.hpp"

namespace millrace {
class Schema;
class State;
}  // namespace millrace

namespace millrace::atmosphere {

/// The dry primitive equations, or shallow water, by the spectral transform method. Run it with millrace::run.
template <class Real>
class Atmosphere final : public Module {
 public:
  static void describe(Schema& schema);
  static void resolve(Config& config, const Communicator& comm);
  static double memory_needed(const Config& config, const Communicator& comm);

  Atmosphere(const Context& context, State& state);
  ~Atmosphere() override;

  void initialize(Stream& stream) override;
  void step(Stream& stream, const Clock& clock) override;
  void prepare_output(Stream& stream) override;
  void check(Stream& stream, const Clock& clock) override;
  std::int64_t steps_between_checks() const override;
  std::string status() const override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::atmosphere
