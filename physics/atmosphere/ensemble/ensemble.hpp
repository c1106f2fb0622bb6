#pragma once

#include <deque>
#include <string>

#include "physics/atmosphere/ensemble/member.hpp"

namespace millrace::atmosphere::detail {

/// The members of a run, which advance side by side on streams of their own. Between two checks no member waits for
/// another, or for the driver's stream; that stream waits for all. Every call is collective.
template <class Real>
class Ensemble {
 public:
  Ensemble(const Context& context, const Sphere& sphere, const ForcingKinds<Real>& forcings);
  ~Ensemble();
  Ensemble(const Ensemble&) = delete;
  Ensemble& operator=(const Ensemble&) = delete;

  const Sphere& sphere() const { return sphere_; }
  std::deque<Member<Real>>& members() { return members_; }
  const std::deque<Member<Real>>& members() const { return members_; }

  /// The checkpointed fields.
  void declare(State& state) const;
  void initialize();
  void resume(const Clock& clock);
  void step(const Clock& clock);
  /// Waits. Throws if a member has blown up.
  void check(const Clock& clock);
  /// That of the member with the strongest wind.
  std::string status() const;

  /// Lets `work` enqueue on the members' streams, after all that is on the driver's stream and before all that follows.
  template <class Work>
  void between_steps(const Work& work) {
    fork();
    work();
    join();
  }

 private:
  void fork();
  void join();

  Stream& stream_;
  Sphere sphere_;
  std::deque<Member<Real>> members_;
  Event forked_;
  bool stepping_ = false;  // Otherwise the driver may have enqueued copies of the members' fields.
  std::size_t windiest_ = 0;
};

}  // namespace millrace::atmosphere::detail
