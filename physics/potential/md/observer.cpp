#include "physics/potential/md/observer.hpp"

#include <algorithm>
#include <utility>

#include "core/base/messages.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"

namespace millrace::potential::detail::md {

using internal::Cadence;

Observer::Observer(const Context& context, const Settings& settings, const System& system, Dynamics& dynamics,
                   Probe& probe, SavedState& saved)
    : context_(context),
      settings_(settings),
      system_(system),
      dynamics_(dynamics),
      probe_(probe),
      saved_(saved),
      rows_(keys_.rows),
      compares_(settings.has_committee() &&
                (wants(uncertain_file) || !(settings.uses("active") || settings.uses("dump_observer")))) {
  if (!rows_.is_set()) rows_ = keys_.frames.is_set() ? keys_.frames : Cadence{.every_steps = 100};
  analysis_ = keys_.analysis.is_set() ? keys_.analysis : rows_;
  if (wants(rdf_file)) histogram_ = std::make_unique<internal::PairHistogram>(keys_.rdf_radius, keys_.rdf_bins);
}

void Observer::plan(std::span<const FurtherFile> further, bool resumed) {
  resumed_ = resumed;
  context_.comm.on_root([&] {
    const FileMarks marks = saved_.marks();
    files_ = std::make_unique<Files>(context_, settings_, system_, further, resumed ? &marks : nullptr,
                                     saved_.record.place().step);
    for (std::size_t i = 0; i < continued_.size(); ++i)
      continued_.at(i) = files_->continues(static_cast<OutputFile>(i));
  });
  context_.comm.broadcast(std::as_writable_bytes(std::span(continued_)));
  if (!context_.start->changes_settings) return;
  // An analysis in a new file must not mix this run's samples with those of other settings.
  if (!continued_[rdf_file]) tally_.distribution_samples = 0;
  if (!continued_[msd_file]) tally_.origin_time = -1;
}

void Observer::open() {
  context_.comm.on_root([&] { files_->open(); });
  for (const OutputFile which : {trajectory_file, uncertain_file}) {
    if (!wants(which)) continue;
    const FrameSender::H5md h5md{files_ ? files_->result(which).path() : "",
                                 [&](const std::string& series) { return files_->growing(which).chunking(series); }};
    senders_.at(which) = std::make_unique<FrameSender>(writers(), system_, style_of(which, settings_, system_),
                                                       is_h5md(which, keys_) ? &h5md : nullptr);
  }
  has_constants_ = continued_[trajectory_file];
  if (!continued_[trajectory_file]) tally_.last_frame_step = -1;
  const auto is_new = [&](OutputFile which) { return wants(which) && !continued_.at(which); };
  const bool begins_rows = is_new(thermo_file) || is_new(heat_file);
  if (begins_rows) resumed_step_ = static_cast<std::int64_t>(std::exchange(tally_.last_row_step, -1));
  carry_out({.frame = !continued_[trajectory_file],
             .row = begins_rows,
             .analysis = !resumed_ && analysis_has_begun(),
             .committee = !resumed_});
}

bool Observer::analysis_has_begun() const {
  if (!wants(rdf_file) && !wants(msd_file)) return false;
  if (!keys_.analysis_start) return dynamics_.in_last_stage();
  const Place& place = dynamics_.place();
  if (!dynamics_.stage().method.passes_time() || *keys_.analysis_start > place.time() + place.timeline.dt) return false;
  return place.step >= place.timeline.step_reaching(*keys_.analysis_start);
}

Observer::Tasks Observer::tasks_due() const {
  const auto due = [place = dynamics_.place()](const Cadence& cadence) {
    return cadence.due(place.step, place.timeline);
  };
  return {.frame = wants(trajectory_file) && due(keys_.frames),
          .row = wants_rows() && due(rows_),
          .analysis = due(analysis_) && analysis_has_begun(),
          .committee = compares_ && due(keys_.committee)};
}

void Observer::complete_frame() {
  if (!travelling_) return;
  const Region region("millrace::md::observe", Work::output());
  send(trajectory_file, *travelling_, fetch());
  travelling_.reset();
}

Download Observer::fetch() {
  Download atoms = dynamics_.field().domain().finish_gather();
  if (dynamics_.stage().method.minimizes) std::ranges::fill(atoms.particles.velocities, 0.0);  // They are FIRE's.
  return atoms;
}

void Observer::send(OutputFile which, const Thermo& thermo, const Download& atoms) {
  FrameSender& sender = *senders_.at(which);
  const auto begin = [this, which, thermo]() -> internal::ArrayFile& {
    return files_->growing(which).begin_frame(thermo);
  };
  if (is_h5md(which, keys_) && !std::exchange(has_constants_, true)) sender.send_constants(atoms, begin);
  sender.send(atoms, begin, [this, which, thermo] { files_->growing(which).end_frame(thermo); });
}

std::string Observer::abandon() {
  writers().finish();
  return files_ ? files_->abandon() : "";
}

void Observer::begin_stage() {
  if (keys_.analysis_start) return;
  tally_.distribution_samples = 0;
  tally_.origin_time = -1;
  carry_out({.analysis = analysis_has_begun()});
}

void Observer::end_stage() {
  const bool minimized = dynamics_.stage().method.minimizes;
  const bool has_frames = keys_.frames.is_set(), has_rows = has_frames || keys_.rows.is_set();
  carry_out({.frame = minimized || !has_frames, .row = minimized || !has_rows});
}

void Observer::add_rows(const Thermo& thermo) {
  const auto lacks_row = [&](OutputFile which) {
    return wants(which) && !(continued_.at(which) && thermo.step == resumed_step_);
  };
  if (files_ && lacks_row(thermo_file)) files_->add_row(thermo_file, thermo_row(system_, thermo));
  if (!lacks_row(heat_file)) return;
  const FlowSums sums = dynamics_.stage().method.minimizes ? FlowSums{} : probe_.flow_sums(-1).front();
  if (files_) files_->add_row(heat_file, heat_row(thermo, sums));
}

void Observer::carry_out(Tasks tasks) {
  start(tasks);
  complete_frame();
}

void Observer::start(Tasks tasks) {
  complete_frame();
  const auto step = static_cast<double>(dynamics_.place().step);
  tasks.frame = tasks.frame && wants(trajectory_file) && tally_.last_frame_step != step;
  tasks.row = tasks.row && wants_rows() && tally_.last_row_step != step;
  tasks.committee = tasks.committee && compares_;
  if (!tasks.any()) return;

  const Region region("millrace::md::observe", Work::output());
  Thermo thermo = dynamics_.thermo();
  if (settings_.has_committee() && (tasks.row || tasks.committee)) {
    thermo.force_spread = probe_.spreads().largest;
  }
  const bool uncertain = tasks.committee && thermo.force_spread > keys_.spread_threshold;
  const bool saves_uncertain = uncertain && wants(uncertain_file);
  const bool displacement = tasks.analysis && wants(msd_file);
  const bool with_forces = saves_uncertain || (tasks.frame && keys_.style.forces);
  const bool needed_now = saves_uncertain || displacement;
  if (tasks.frame || needed_now)
    dynamics_.field().domain().start_gather(dynamics_.field().forces().force, with_forces ? 3 : 0);
  if (tasks.frame && !needed_now) travelling_ = thermo;

  if (tasks.frame) tally_.last_frame_step = step;
  if (tasks.row) tally_.last_row_step = step;
  if (tasks.committee) tally_.largest_spread = std::max(tally_.largest_spread, thermo.force_spread);
  if (uncertain) ++tally_.uncertain_frames;
  if (tasks.analysis && wants(rdf_file)) sample_distribution(thermo.cell.volume());
  if (tasks.row) add_rows(thermo);
  if (!needed_now) return;
  const Download atoms = fetch();
  if (displacement) sample_displacement(thermo, atoms);
  if (tasks.frame) send(trajectory_file, thermo, atoms);
  if (saves_uncertain) send(uncertain_file, thermo, atoms);
}

void Observer::sample_distribution(double volume) {
  const std::vector<std::int64_t> pairs = histogram_->count(dynamics_.field().domain());
  const std::span<double> sums = saved_.weighted_pairs;
  if (tally_.distribution_samples == 0) std::ranges::fill(sums, 0.0);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += volume * static_cast<double>(pairs[i]);
  ++tally_.distribution_samples;
}

void Observer::sample_displacement(const Thermo& thermo, const Download& atoms) {
  HostParticles particles = internal::empty_share(context_.comm, system_.facts.atoms);
  particles.positions = atoms.order.bring(unwrapped_positions(atoms.particles), 3);
  particles.masses = atoms.order.bring(atoms.particles.masses, 1);
  particles.types = atoms.order.bring(atoms.particles.types, 1);
  const bool is_origin = tally_.origin_time < 0;
  if (is_origin) tally_.origin_time = thermo.time;
  const Memory memory = dynamics_.control().memory;
  const Communicator& comm = context_.comm;
  const std::vector<double> now = material_positions(comm, dynamics_.roles().fixed(), particles, memory.stretch);
  if (is_origin) std::ranges::copy(now, saved_.origin.begin());
  std::string row =
      displacement_row(comm, system_, thermo, particles, memory.stretch, now, saved_.origin, tally_.origin_time);
  if (files_) files_->add_row(msd_file, std::move(row));
}

void Observer::save() {
  complete_frame();
  writers().finish();
  if (files_) saved_.set_marks(files_->commit_for_checkpoint());
}

void Observer::write_last_state(bool finished) {
  const FrameStyle style{.velocities = !dynamics_.stage().method.minimizes, .masses = true};
  const Thermo thermo = dynamics_.thermo();
  XyzText text(system_, style, [&](std::string_view piece) { files_->result(structure_file).append(piece, finished); });
  FrameSender sender(writers(), system_, style);
  dynamics_.field().domain().start_gather(dynamics_.field().forces().force, 3);
  sender.send(
      fetch(), [&]() -> internal::ArrayFile& { return text.begin(thermo); },
      [&] { files_->result(structure_file).commit(finished); });
  sender.wait();
}

void Observer::finish(bool finished, Summary& summary) {
  complete_frame();
  for (std::unique_ptr<FrameSender>& sender : senders_) {
    if (sender) sender->wait();
    sender.reset();
  }
  if (wants(structure_file)) write_last_state(finished);
  if (wants(rdf_file)) summary.set("rdf_samples", static_cast<std::int64_t>(tally_.distribution_samples));
  if (compares_) {
    summary.set("largest_force_spread", tally_.largest_spread);
    summary.set("uncertain_frames", static_cast<std::int64_t>(tally_.uncertain_frames));
  }
  const auto write = [&] {
    writers().thread().drain();
    const bool has_distribution = wants(rdf_file) && tally_.distribution_samples > 0;
    if (has_distribution) {
      files_->result(rdf_file).write(
          distribution_table(system_, saved_.weighted_pairs, tally_.distribution_samples, keys_.rdf_radius), finished);
    }
    files_->close(finished);
    if ((wants(rdf_file) && !has_distribution) || (wants(msd_file) && tally_.origin_time < 0)) {
      notice("the analysis has no sample yet; see analysis.start and analysis.every_steps");
    }
    std::string text;
    if (compares_) {
      text = concat("Force spread: at most ", tally_.largest_spread, " eV/Å; above committee.threshold in ",
                    static_cast<std::int64_t>(tally_.uncertain_frames), " frames\n");
    }
    for (std::size_t i = 0; i < output_keys.size(); ++i) {
      const auto which = static_cast<OutputFile>(i);
      if (!wants(which) || (which == rdf_file && !has_distribution)) continue;
      text += concat(output_keys.at(which), ": ", files_->result(which).working_path().string(), "\n");
    }
    print_result(text);
  };
  context_.comm.on_root(write, "rank 0 to finish writing");
}

}  // namespace millrace::potential::detail::md
