#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <set>

#include "core/base/words.hpp"
#include "physics/potential/measure/measurement.hpp"
#include "physics/potential/structures/elements.hpp"
#include "physics/potential/structures/fields.hpp"
#include "physics/potential/structures/xyz.hpp"

// The keywords that write frames. An atom's numbers go to rank 0 as a row, and its writer thread makes text of them.

namespace millrace::potential::detail::md {
namespace {

using Quantity = Probe::Quantity;

struct Column {
  const char *quantity, *property;
  int width;
};

/// In the order of GPUMD's files.
constexpr std::array all_columns{Column{"position", "pos", 3},
                                 Column{"mass", "mass", 1},
                                 Column{"charge", "charge", 1},
                                 Column{"velocity", "vel", 3},
                                 Column{"force", "forces", 3},
                                 Column{"potential", "energy_atom", 1},
                                 Column{"unwrapped_position", "unwrapped_position", 3},
                                 Column{"virial", "virial", 9},
                                 Column{"uncertainty", "uncertainty", 1}};

struct Layout {
  /// `bare` has neither the two first lines nor the elements, and `geometry` no results in its comment.
  enum class Head : std::uint8_t { bare, geometry, results };

  std::set<std::string> quantities{"position"};
  Head head = Head::results;
  Selection selection{};
  bool has_labels = false, is_exact = false;
};

/// Sends frames to one file, or each to a file of its own.
class FrameWriter final : private internal::ArrayFile {
 public:
  FrameWriter(Scene& scene, const Layout& layout) : scene_(scene), system_(scene.system), layout_(layout) {
    std::ranges::copy_if(all_columns, std::back_inserter(columns_),
                         [&](const Column& column) { return layout.quantities.contains(column.quantity); });
    for (const Column& column : columns_) width_ += column.width;
  }

  /// The forces and energies are those of the model. A `numbered` name is not among the Files.
  void send(const std::filesystem::path& name, bool numbered, int model, const Spreads* spreads = nullptr) {
    wait();
    const Communicator& comm = scene_.context.comm;
    const HostParticles particles = scene_.probe->particles();
    rows_.resize(particles.count() * width_);
    std::int64_t first = 0;
    for (const Column& column : columns_) {
      const std::vector<double> values = values_of(column.quantity, particles, model, spreads);
      for (std::int64_t i = 0; i < std::ssize(values); ++i)
        rows_[i / column.width * width_ + first + i % column.width] = values[i];
      first += column.width;
    }
    text_ = head_of(scene_.probe->thermo(model), spreads);
    index_ = numbered ? -1 : scene_.index_of(name);
    if (numbered) own_file_ = scene_.numbered_file(name);
    internal::Writers& writers = *scene_.context.start->writers;
    if (!funnel_) {
      const auto array = internal::SpreadArray::of_rows(
          comm, "rows", ElementType::float64, {system_.facts.atoms, width_}, {particles.first_id, particles.count()});
      funnel_ = std::make_unique<internal::Funnel>(writers, std::vector{array});
    }
    funnel_->start({{std::as_bytes(std::span(rows_)).data()},
                    [this]() -> ArrayFile& { return *this; },
                    [this] { hand_over(true); }});
    writers.poll();
  }

  void wait() {
    if (funnel_) funnel_->wait();
  }

  void release() {
    funnel_.reset();
    rows_ = std::vector<double>();
  }

 private:
  std::vector<double> values_of(std::string_view quantity, const HostParticles& particles, int model,
                                const Spreads* spreads) {
    if (quantity == "position") return wrapped_positions(particles);
    if (quantity == "unwrapped_position") return unwrapped_positions(particles);
    if (quantity == "mass") return particles.masses;
    if (quantity == "velocity") return particles.velocities;
    if (quantity == "uncertainty") return spreads != nullptr ? spreads->of_atoms : std::vector<double>();
    if (quantity == "force") return scene_.probe->values(Quantity::force, model);
    if (quantity != "charge")
      return scene_.probe->values(quantity == "virial" ? Quantity::virial : Quantity::energy, model);
    for (const KeptColumns::Numbers& column : system_.other_columns.numbers) {
      if (same_word(column.name, "charge") && column.width == 1)
        return system_.other_columns.values_of(column, particles.count());
    }
    return std::vector<double>(particles.count());
  }

  [[nodiscard]] std::string head_of(const Thermo& thermo, const Spreads* spreads) const {
    if (layout_.head == Layout::Head::bare) return {};
    const bool has_results = layout_.head == Layout::Head::results;
    const Cell& cell = thermo.cell;
    const auto letter = [&](int k) { return cell.periodic.at(k) ? 'T' : 'F'; };
    std::string text = fmt::format("{}\n", system_.groups.size(layout_.selection.method, layout_.selection.first));
    if (has_results) text += fmt::format("Time={:.8f} ", thermo.time);
    text += fmt::format(R"(pbc="{} {} {}" )", letter(0), letter(1), letter(2));
    if (spreads != nullptr) text += fmt::format("uncertainty={:.8f} ", spreads->largest);
    const auto add = [&](const char* key, const auto& component) {
      text += fmt::format("{}=\"", key);
      for (int k = 0; k < 9; ++k) text += fmt::format("{:#.{}g}{}", component(k), digits(), k < 8 ? " " : "\" ");
    };
    constexpr std::array place{0, 3, 5, 3, 1, 4, 5, 4, 2};
    if (cell.vectors != Cell{}.vectors) add("Lattice", [&](int k) { return cell.vectors.at(k / 3).at(k % 3); });
    if (has_results) {
      text += fmt::format("energy={:.8f} ", thermo.potential_energy);
      add("virial", [&](int k) { return thermo.virial.at(place.at(k)); });
      // As in GPUMD, that is the pressure with the motion's part, in eV/Å³.
      if (system_.has_volume()) add("stress", [&](int k) { return thermo.pressure(place.at(k)) / gigapascals; });
      text += model_labels_mark;
    }
    text += "Properties=species:S:1";
    for (const Column& column : columns_) text += fmt::format(":{}:R:{}", column.property, column.width);
    return text + (layout_.has_labels ? fmt::format(":group:I:{}\n", system_.groups.methods()) : "\n");
  }

  [[nodiscard]] int digits() const { return layout_.is_exact ? 17 : 11; }

  void write(const std::string& /*array*/, internal::Slab slab, ElementType /*type*/, const void* data) override {
    constexpr std::size_t piece_bytes = 1 << 20;
    const bool bare = layout_.head == Layout::Head::bare;
    const auto end = std::back_inserter(text_);
    for (std::int64_t id = slab.begin; id < slab.begin + slab.count; ++id) {
      if (system_.groups.place(id, layout_.selection) != 0) continue;
      if (!bare) text_ += element_symbol(system_.element_of(id));
      const double* const row = static_cast<const double*>(data) + (id - slab.begin) * width_;
      for (std::int64_t k = 0; k < width_; ++k)
        fmt::format_to(end, "{}{:.{}g}", bare && k == 0 ? "" : " ", row[k], digits());
      for (int method = 0; layout_.has_labels && method < system_.groups.methods(); ++method) {
        fmt::format_to(end, " {}", system_.groups.label(id, method));
      }
      text_ += '\n';
      if (text_.size() >= piece_bytes) hand_over(false);
    }
  }

  void hand_over(bool is_last) {
    if (index_ >= 0) {
      scene_.files->add_piece(index_, text_, is_last);
    } else {
      own_file_.append(text_);
      if (is_last) own_file_.commit();
    }
    text_.clear();
  }

  Scene& scene_;
  const System& system_;
  Layout layout_;
  std::vector<Column> columns_;
  std::int64_t width_ = 0;
  // The writer thread's while the funnel is busy.
  std::vector<double> rows_;
  std::string text_;
  int index_ = -1;
  ResultFile own_file_;
  std::unique_ptr<internal::Funnel> funnel_;
};

class FrameDump : public Measurement {
 public:
  using Measurement::Measurement;

  void flush() override {
    for (FrameWriter& writer : writers_) writer.wait();
  }

  void end() override {
    for (FrameWriter& writer : writers_) writer.release();
  }

 protected:
  /// With the quantities whose switches begin at that value.
  [[nodiscard]] Layout switched(std::size_t first, std::initializer_list<const char*> quantities) const {
    Layout layout;
    for (const char* quantity : quantities) {
      if (statement_.flag(first++)) layout.quantities.insert(quantity);
    }
    return layout;
  }

  void add_writer(const Layout& layout) {
    needs.per_atom = layout.quantities.contains("potential") || layout.quantities.contains("virial");
    writers_.emplace_back(scene_, layout);
  }
  [[nodiscard]] FrameWriter& writer(int index) { return writers_.at(index); }

 private:
  std::deque<FrameWriter> writers_;
};

class PlainDump final : public FrameDump {
 public:
  PlainDump(Scene& scene, const Statement& statement) : FrameDump(scene, statement) {
    read_interval(leads_with_group() ? 2 : 0);
    const std::string kind = statement.keyword.substr(statement.keyword.find('_') + 1);
    writes_frames = kind == "xyz" || kind == "exyz" || kind == "position";
    if (kind == "xyz") {
      const std::size_t place = leads_with_group() ? 3 : 1;
      const std::string& name = statement.value(place);
      if (whole_number(name)) statement.refuse("dump_xyz takes EVERY FILE, or METHOD GROUP EVERY FILE");
      Layout layout;
      if (leads_with_group() && statement.number(0) >= 0)
        layout.selection = scene.system.groups.group_at(statement, 0, 1);
      if (name.ends_with('*')) numbered = {{name.substr(0, name.size() - 1), ""}};
      if (numbered.empty()) files = {{std::filesystem::path(name).lexically_normal()}};
      add_writer(with_options(place + 1, layout));
    } else if (kind == "exyz") {
      statement.require_count(1, 5);
      if (statement.flag(4)) numbered = {{"dump.", ".xyz"}};
      if (numbered.empty()) files = {{"dump.xyz"}};
      add_writer(switched(1, {"velocity", "force", "potential"}));
    } else if (kind == "restart") {
      statement.require_count(1, 1);
      files = {{"restart.xyz", false}};
      add_writer(
          {{"position", "mass", "velocity"}, Layout::Head::geometry, {}, scene.system.groups.methods() > 0, true});
    } else {
      files = {{kind == "position" ? "movie.xyz" : kind + ".out"}};
      add_writer(with_options(1, {{kind}, kind == "position" ? Layout::Head::geometry : Layout::Head::bare}));
    }
  }

  void sample(std::int64_t step) override {
    if (numbered.empty()) return writer(0).send(files.front().name, false, Probe::of_run);
    writer(0).send(numbered.front().name(step), true, Probe::of_run);
  }

 private:
  /// Earlier releases of GPUMD began dump_xyz with a grouping method, which is negative for all atoms, and a group.
  [[nodiscard]] bool leads_with_group() const {
    return statement_.keyword == "dump_xyz" && statement_.values.size() >= 4 && finite_number(statement_.values[1]) &&
           finite_number(statement_.values[2]);
  }

  [[nodiscard]] Layout with_options(std::size_t first, Layout layout) const {
    const Groups& groups = scene_.system.groups;
    const bool takes_quantities = statement_.keyword == "dump_xyz";
    for (std::size_t i = first; i < statement_.values.size(); ++i) {
      const std::string word = statement_.word(i);
      const bool is_quantity =
          word != "uncertainty" && std::ranges::find(all_columns, word, &Column::quantity) != all_columns.end();
      if (word == "group" && !leads_with_group()) {
        layout.selection = groups.group_at(statement_, i + 1, i + 2);
        i += 2;
      } else if (word == "precision") {
        layout.is_exact = statement_.word(++i) == "double";
        if (!layout.is_exact && statement_.word(i) != "single") statement_.refuse("the precision is single or double");
      } else if (takes_quantities && (word == "group_labels" || word == "group")) {
        groups.require_any(statement_);
        layout.has_labels = true;
      } else if (takes_quantities && is_quantity) {
        layout.quantities.insert(word);
      } else {
        statement_.refuse("the option " + internal::cite(word) + " is not supported");
      }
    }
    return layout;
  }
};

class ActiveLearning final : public FrameDump {
 public:
  ActiveLearning(Scene& scene, const Statement& statement) : FrameDump(scene, statement) {
    statement.require_count(5, 5);
    if (!scene.settings.has_committee()) statement.refuse("this needs several models");
    read_interval(0);
    threshold_ = statement.number(4, "the threshold in eV/Å", 0, 1e300);
    files = {{"active.out"}, {"active.xyz"}};
    add_writer(switched(1, {"velocity", "force", "uncertainty"}));
  }

  void sample(std::int64_t /*step*/) override {
    const Spreads spreads = scene_.probe->spreads();
    scene_.append("active.out", row_of(std::array{scene_.probe->place().time(), spreads.largest}, 11));
    if (spreads.largest > threshold_) writer(0).send("active.xyz", false, Probe::of_run, &spreads);
  }

 private:
  double threshold_ = 0;
};

class Observers final : public FrameDump {
 public:
  Observers(Scene& scene, const Statement& statement) : FrameDump(scene, statement) {
    statement.require_count(5, 5);
    needs.averages = statement.word(0) == "average";
    if (!needs.averages && statement.word(0) != "observe") statement.refuse("the mode is observe or average");
    rows_ = statement.whole(1, "an interval", 1, internal::max_steps);
    frames_ = statement.whole(2, "an interval", 1, internal::max_steps);
    interval = std::gcd(rows_, frames_);
    count_ = needs.averages ? 1 : static_cast<int>(scene.system.models.size());
    for (int model = 0; model < count_; ++model) {
      for (const char* ending : {".out", ".xyz"}) files.push_back({name_of(model, ending)});
      add_writer(switched(3, {"velocity", "force"}));
    }
  }

  [[nodiscard]] double period() const override { return static_cast<double>(std::max(rows_, frames_)); }

  void sample(std::int64_t step) override {
    for (int index = 0; index < count_; ++index) {
      const int model = count_ == 1 ? Probe::of_run : index;
      if (step % rows_ == 0)
        scene_.append(name_of(index, ".out"), gpumd_thermo_row(scene_, scene_.probe->thermo(model)));
      if (step % frames_ == 0) writer(index).send(name_of(index, ".xyz"), false, model);
    }
  }

 private:
  [[nodiscard]] std::string name_of(int model, const char* ending) const {
    return "observer" + (count_ > 1 ? std::to_string(model) : "") + ending;
  }

  std::int64_t rows_ = 1, frames_ = 1;
  int count_ = 1;
};

}  // namespace

std::unique_ptr<Measurement> make_dump(Scene& scene, const Statement& statement) {
  if (statement.keyword == "active") return std::make_unique<ActiveLearning>(scene, statement);
  if (statement.keyword == "dump_observer") return std::make_unique<Observers>(scene, statement);
  if (!statement.keyword.starts_with("dump_") || statement.keyword == "dump_thermo") return nullptr;
  return std::make_unique<PlainDump>(scene, statement);
}

}  // namespace millrace::potential::detail::md
