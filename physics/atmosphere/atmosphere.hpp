#pragma once

#include <memory>

#include "core/driver/detail/output_module.hpp"
#include "physics/atmosphere/detail/forcing_kinds.hpp"

namespace millrace {
class Schema;
class State;
namespace detail {
struct ModuleHooks;
}  // namespace detail
}  // namespace millrace

namespace millrace::atmosphere {

/// The dry primitive equations, or shallow water, by the spectral transform method. Run it with millrace::run.
template <class Real>
class Atmosphere final : public millrace::detail::OutputModule {
 public:
  static void describe(Schema& schema);
  static void resolve(Config& config, const Communicator& comm);
  static double memory_needed(const Config& config, const Communicator& comm);

  /// Users' forcings come through run_with_forcings.
  Atmosphere(const Context& context, State& state, const detail::ForcingKinds<Real>& forcings = {});
  ~Atmosphere() override;

  void initialize(Stream& stream) override;
  void step(Stream& stream, const Clock& clock) override;
  void prepare_output(Stream& stream) override;
  void check(Stream& stream, const Clock& clock) override;
  std::int64_t steps_between_checks() const override;
  std::string status() const override;

  // For the driver alone.
  static millrace::detail::ModuleHooks driver_hooks();
  const millrace::detail::OutputContents& contents(std::size_t file) const override;
  void prepare_records(Stream& stream, std::span<const std::size_t> files) override;
  std::optional<millrace::detail::TimeSpan> averaged_span(const Clock& clock) const override;
  int members() const override;
  bool is_optional(const std::string& field) const override;
  std::string restart_advice() const override;
  void resume(Stream& stream, const Clock& clock) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::atmosphere
