#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "physics/atmosphere/ensemble/pace.hpp"
#include "physics/atmosphere/settings/member_plan.hpp"
#include "physics/atmosphere/statistics/climate.hpp"

namespace millrace::atmosphere::detail {

/// A model run with all that looks at it. It shares nothing on the device with other members.
template <class Real>
struct Member {
  /// Collective. Works on `shared_stream`, or without one on a stream of its own.
  Member(MemberPlan member_plan, const Sphere& sphere, const ForcingKinds<Real>& forcings, Stream* shared_stream,
         const internal::JobStart* job)
      : plan(std::move(member_plan)),
        own_stream(shared_stream == nullptr ? std::make_unique<Stream>("member " + std::to_string(plan.number))
                                            : nullptr),
        stream(shared_stream == nullptr ? *own_stream : *shared_stream),
        run(stream, plan.config, sphere, forcings, job),
        diagnostics(stream, run.space(), run.settings()),
        fields(stream, run, diagnostics),
        watch(run.settings()),
        pace(plan.config, run) {
    if (plan.config.has("statistics.file")) climate.emplace(stream, plan.config, run, fields);
  }

  MemberPlan plan;
  std::unique_ptr<Stream> own_stream;
  Stream& stream;
  ModelRun<Real> run;
  Diagnostics<Real> diagnostics;
  FieldSource<Real> fields;
  BlowUpWatch watch;
  Pace<Real> pace;
  std::optional<Climate<Real>> climate;
  Event enqueued;
};

/// The members of a run, which advance side by side on streams of their own. Between two checks no member waits for
/// another, or for the driver's stream; that stream waits for all. Every call is collective.
template <class Real>
class Ensemble : public Module {
 public:
  Ensemble(const Context& context, State& state, const ForcingKinds<Real>& forcings);
  ~Ensemble() override;

  const Sphere& sphere() const { return sphere_; }
  std::deque<Member<Real>>& members() { return members_; }

  void initialize(Stream& stream) override;
  void resume(Stream& stream) override;
  void step(Stream& stream, const Clock& clock) override;
  void check(Stream& stream, const Clock& clock) override;
  std::int64_t steps_between_checks() const override;
  /// That of the member with the strongest wind.
  std::string status() const override { return members_[windiest_].watch.status(); }
  void prepare_checkpoint(Stream& stream) override;
  void finish(Stream& stream, bool stopped, Summary& summary) override;

  /// Lets `work` enqueue on the members' streams, after all that is on the driver's stream and before all that follows.
  template <class Work>
  void between_steps(const Work& work) {
    fork();
    work();
    join();
  }

 private:
  void choose_parts(Member<Real>& member, const Clock& clock);
  void fork();
  void join();

  Stream& stream_;
  const internal::JobStart* start_;
  Sphere sphere_;
  std::deque<Member<Real>> members_;
  Event forked_;
  bool stepping_ = false;  // Otherwise the driver may have enqueued copies of the members' fields.
  std::size_t windiest_ = 0;
  std::int64_t divided_steps_ = 0;  // Of this job, in any member.
};

}  // namespace millrace::atmosphere::detail
