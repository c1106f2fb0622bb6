#pragma once

#include <memory>
#include <optional>
#include <string>

#include "physics/atmosphere/detail/blow_up_watch.hpp"
#include "physics/atmosphere/detail/model_run.hpp"
#include "physics/atmosphere/ensemble/member_plan.hpp"
#include "physics/atmosphere/output/field_source.hpp"
#include "physics/atmosphere/statistics/climate.hpp"

namespace millrace::atmosphere::detail {

/// A model run with all that looks at it. It shares nothing on the device with other members.
template <class Real>
struct Member {
  /// Collective. Works on `shared_stream`, or without one on a stream of its own.
  Member(MemberPlan member_plan, const Sphere& sphere, const ForcingKinds<Real>& forcings, Stream* shared_stream)
      : plan(std::move(member_plan)),
        own_stream(shared_stream == nullptr ? std::make_unique<Stream>("member " + std::to_string(plan.number))
                                            : nullptr),
        stream(shared_stream == nullptr ? *own_stream : *shared_stream),
        run(stream, plan.config, sphere, forcings),
        diagnostics(stream, run.space(), run.settings()),
        fields(stream, run, diagnostics),
        watch(run.settings()) {
    if (plan.config.has("statistics.file")) climate.emplace(stream, plan.config, run, fields);
  }

  MemberPlan plan;
  std::unique_ptr<Stream> own_stream;
  Stream& stream;
  ModelRun<Real> run;
  Diagnostics<Real> diagnostics;
  FieldSource<Real> fields;
  BlowUpWatch watch;
  std::optional<Climate<Real>> climate;
  Event enqueued;
};

}  // namespace millrace::atmosphere::detail
