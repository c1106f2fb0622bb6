#include "core/particles/particles.hpp"

#include <algorithm>
#include <numbers>
#include <optional>
#include <stdexcept>
#include <utility>

#include "core/error.hpp"
#include "core/io/record_file.hpp"
#include "core/particles/particle_fields.hpp"
#include "core/particles/primitives.hpp"
#include "core/text.hpp"

namespace millrace {
namespace {

using internal::HostParticles;
using internal::Occasion;

/// With the shared columns in front, where Halo::spread takes them.
ParticleSetup checked(const Context& context, ParticleSetup setup) {
  if (setup.count < 1 || setup.count > internal::most_sites) {
    throw InputError(concat("there are ", setup.count, " particles; there must be from 1 to ", internal::most_sites));
  }
  if (!(setup.cutoff > 0 && setup.skin >= 0 && setup.cutoff + setup.skin < internal::Domain::farthest) ||
      setup.types < 1) {
    throw InputError("particles need a positive cutoff, a skin of zero or more, and a type");
  }
  double bytes_each = 600;  // With its records, sites and copies for the files.
  for (const ColumnInfo& column : setup.columns) {
    if (column.width < 1) throw std::invalid_argument(concat("the column \"", column.name, "\" has no width"));
    bytes_each += 6.0 * sizeof(double) * column.width;
  }
  const auto count = static_cast<double>(setup.count);
  if (setup.cell.periodic == std::array{true, true, true} && setup.cell.volume() > 0) {
    const double sphere = 4 * std::numbers::pi / 3 * std::pow(setup.cutoff + setup.skin, 3);
    bytes_each +=
        sizeof(int) * std::min<double>(1.5 * sphere * count / setup.cell.volume(), internal::Capacity::most_neighbors);
  }
  context.require_memory(bytes_each * count / context.comm.size());
  std::ranges::stable_sort(setup.columns, std::greater<>(), &ColumnInfo::shared);
  return setup;
}

}  // namespace

struct Particles::Impl {
  Impl(const Context& of_module, State& state, ParticleSetup wanted)
      : context(of_module),
        setup(checked(context, std::move(wanted))),
        fields(state, context.comm, setup.count, true, setup.length_unit, setup.velocity_unit),
        types(fields.add<int>({.name = "species", .output = Output::once}, 1)),
        masses(fields.add<double>({.name = "mass", .output = Output::once}, 1)) {
    for (const ColumnInfo& column : setup.columns) add_column(state, column);
    state.add_dimension({"edge", 3});
    const std::vector axes{Axis::whole("edge"), Axis::whole("axis")};
    state.add_host({.name = "edges", .units = setup.length_unit, .axes = axes, .output = Output::every_record},
                   std::span<double>(edges));
    state.add_host({.name = "reference_edges", .axes = axes}, std::span<double>(reference_edges));
    state.set_attribute(internal::periodic_attribute,
                        std::vector<double>(setup.cell.periodic.begin(), setup.cell.periodic.end()));
    state.set_attribute(internal::time_unit_attribute, setup.time_unit);
    state.listen([this](Occasion occasion) { occasion == Occasion::restored ? restore() : save(); });
  }

  void add_column(State& state, const ColumnInfo& column) {
    FieldInfo info{.name = column.name, .units = column.units, .output = column.output, .optional = column.optional};
    if (column.width == 3) {
      info.axes = {Axis::whole("axis")};
    } else if (column.width > 1) {
      info.axes = state.list(column.name, column.width).axes;
    }
    columns.push_back(fields.add<double>(std::move(info), column.width));
    if (column.optional) std::ranges::fill(columns.back(), 0.0);
    shape.extras += column.width;
    if (column.shared) shape.shared_width += column.width;
  }

  [[nodiscard]] int offset_of(std::string_view name, bool shared) const {
    int offset = 0;
    for (const ColumnInfo& column : setup.columns) {
      if (column.name == name && (column.shared || !shared)) return offset;
      offset += column.width;
    }
    throw std::invalid_argument(concat("the particles have no ", shared ? "shared " : "", "column \"", name, "\""));
  }

  [[nodiscard]] HostParticles empty_share() const {
    HostParticles share = internal::empty_share(context.comm, setup.count);
    share.cell = share.reference_cell = setup.cell;
    return share;
  }

  /// Calls `copy(value in its field, value in the particles)` for all that ParticleFields leaves out.
  template <class Copy>
  void pair_up(HostParticles& share, const Copy& copy) {
    for (std::size_t i = 0; i < edges.size(); ++i) {
      copy(edges.at(i), share.cell.vectors.at(i / 3).at(i % 3));
      copy(reference_edges.at(i), share.reference_cell.vectors.at(i / 3).at(i % 3));
    }
    auto extra = share.extras.begin();
    for (std::size_t i = 0; i < types.size(); ++i) {
      copy(types[i], share.types[i]);
      copy(masses[i], share.masses[i]);
      for (std::size_t index = 0; index < columns.size(); ++index) {
        const auto width = static_cast<std::size_t>(setup.columns[index].width);
        for (double& value : columns[index].subspan(i * width, width)) copy(value, *extra++);
      }
    }
  }

  void save() {
    await_ghosts();
    HostParticles share = the_domain().gather();
    fields.save(share);
    pair_up(share, [](auto& field, auto value) { field = value; });
  }

  void restore() {
    HostParticles share = empty_share();
    share.types.resize(types.size());
    share.masses.resize(types.size());
    share.extras.resize(types.size() * shape.extras);
    fields.load(share);
    pair_up(share, [](auto field, auto& value) { value = field; });
    for (int k = 0; k < 3; ++k) {
      const Vector3 &wanted = setup.cell.vectors.at(k),
                    change = internal::add_scaled(share.cell.vectors.at(k), -1, wanted);
      // Another machine may round a computed cell differently.
      if (internal::dot(change, change) <= 1e-24 * internal::dot(wanted, wanted)) continue;
      throw InputError("a restart cannot change the cell of the particles; start a new run");
    }
    domain.emplace(context.stream, context.comm, shape, share);
    domain->halo().place(context.stream, domain->view().position, domain->view().cell);
    send_ghosts();
  }

  void send_ghosts() {
    the_domain().halo().start_sending(context.stream);
    ghosts_travel = true;
  }

  void await_ghosts() {
    if (std::exchange(ghosts_travel, false)) the_domain().halo().finish_sending(context.stream);
  }

  internal::Domain& the_domain() {
    if (!domain) throw std::logic_error("the particles are used before Particles::create");
    return *domain;
  }

  Context context;
  ParticleSetup setup;
  internal::DomainShape shape{.types = setup.types, .cutoff = setup.cutoff, .skin = setup.skin};
  internal::ParticleFields fields;
  std::span<int> types;
  std::span<double> masses;
  std::vector<std::span<double>> columns;
  std::array<double, 9> edges{}, reference_edges{};
  std::optional<internal::Domain> domain;
  bool ghosts_travel = false, has_shared = false;
};

Particles::Particles(const Context& context, State& state, ParticleSetup setup)
    : impl_(std::make_unique<Impl>(context, state, std::move(setup))) {}

Particles::~Particles() {
  if (std::uncaught_exceptions() == 0) impl_->await_ghosts();
}

void Particles::create(const std::function<Particle(std::int64_t)>& particle_of) {
  HostParticles share = impl_->empty_share();
  impl_->context.comm.fail_together([&] {
    for (std::int64_t i = 0; i < std::ssize(impl_->types); ++i) {
      const Particle particle = particle_of(share.first_id + i);
      share.types.push_back(particle.type);
      share.masses.push_back(particle.mass);
      share.positions.insert(share.positions.end(), particle.position.begin(), particle.position.end());
      share.velocities.insert(share.velocities.end(), particle.velocity.begin(), particle.velocity.end());
    }
  });
  await_ghosts();
  impl_->domain.emplace(impl_->context.stream, impl_->context.comm, impl_->shape, share);
}

OwnParticles Particles::own() const {
  const internal::ParticleView view = domain().view();
  return {view.count, view.id, view.type, view.mass, {view.position, 3}, {view.velocity, 3}};
}

ParticleColumn Particles::column(std::string_view name) const {
  return {domain().view().extra + impl_->offset_of(name, false), impl_->shape.extras};
}

SharedColumn Particles::shared(std::string_view name) const {
  if (!impl_->has_shared)
    throw std::logic_error("call Particles::share after each update, before you ask for a shared column");
  return {domain().halo().view().shared + impl_->offset_of(name, true), impl_->shape.shared_width};
}

const ParticleSetup& Particles::setup() const { return impl_->setup; }
std::int64_t Particles::rebuilds() const { return domain().rebuilds(); }
internal::Domain& Particles::domain() const { return impl_->the_domain(); }
const internal::Site* Particles::sites() const { return domain().halo().view().sites; }
void Particles::await_ghosts() { impl_->await_ghosts(); }

void Particles::update() {
  constexpr double fastest = 1e150;  // Its square is finite.
  await_ghosts();
  impl_->has_shared = false;
  domain().follow(fastest);
  const internal::Alarms alarms = domain().read_alarms();
  std::array raised{alarms.stale, alarms.unruly};
  impl_->context.comm.all_reduce(std::span(raised), ReduceOp::max, "the other ranks' particles");
  if (raised[1] != 0) {
    throw CollectiveError(concat("a particle's position or velocity is not finite, or it is farther away than ",
                                 internal::Domain::farthest, "; try a shorter time step"));
  }
  raised[0] != 0 ? domain().rebuild(domain().cell_at_alarms()) : impl_->send_ghosts();
}

void Particles::share() {
  await_ghosts();
  impl_->has_shared = true;
  domain().halo().spread(impl_->context.stream, domain().view().extra, impl_->shape.extras);
}

}  // namespace millrace
