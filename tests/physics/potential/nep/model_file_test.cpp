#include "physics/potential/nep/model_file.hpp"

#include <gtest/gtest.h>

#include "physics/potential/nep/evaluator.hpp"
#include "tests/physics/potential/nep/samples.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace millrace::potential::detail {
namespace {

const std::string sizes = "n_max 0 0\nbasis_size 0 0\nl_max 1 0 0\nANN 1 0\n";
/// One network (w0, w0, b0, w1), B, four c of each kind, and two scalers.
const std::string numbers = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n";
const std::string nep3 = "nep3 2 C H\ncutoff 5 4\n" + sizes + numbers;

NepModel read(const std::string& text) {
  const test::TemporaryFolder folder;
  return read_nep(folder.write("nep.txt", text));
}

double energy_of(const NepModel& model) {
  Stream stream("test");
  const Frame frame = sample_frame();
  return NepEvaluator<double>(stream, model).evaluate({&frame, 1})[0].energy;
}

TEST(ModelFile, Nep3SharesOneNetwork) {
  const NepModel model = read(nep3);
  EXPECT_EQ(model.parameters, (std::vector<double>{1, 2, 3, 4, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13}));
  EXPECT_EQ(model.scaler, (std::vector<double>{14, 15}));
}

TEST(ModelFile, OffsetsAndEveryZblFormSurviveExactly) {
  const std::array<double, 10> row{0.5, 2, 0.2, 3, 0.5, 1, 0.3, 0.4, 0.03, 0.2};
  for (const Zbl& zbl : {Zbl{}, Zbl{Zbl::Form::universal, 1, 2}, Zbl{Zbl::Form::typewise, 1, 2, 0.9},
                         Zbl{Zbl::Form::flexible, 0, 0, 0, std::vector(6, row)}}) {
    for (const int neurons : {11, 120}) {
      NepModel model = sample_model(4, neurons);
      model.zbl = zbl;
      const std::string text = nep_text(model);
      EXPECT_TRUE(text.starts_with(neurons == 120 ? "nep5" : "nep4"));
      const NepModel again = read(text);
      EXPECT_EQ(again.parameters, model.parameters);
      EXPECT_EQ(again.energy_offsets, model.energy_offsets);
      EXPECT_EQ(energy_of(again), energy_of(model));
    }
  }
}

TEST(ModelFile, TheOffsetNeuronIsAnOrdinaryNeuronToOtherReaders) {
  const NepModel model = sample_model();
  std::string text = nep_text(model);
  text.replace(text.find("-2.0000000000000000e+01"), 4, "-2.1");
  const NepModel plain = read(text);
  EXPECT_EQ(plain.architecture.neurons, model.architecture.neurons + 1);
  EXPECT_NEAR(energy_of(plain), energy_of(model), 1e-10);
}

TEST(ModelFile, ACommonOffsetGoesIntoTheBias) {
  NepModel model = sample_model();
  model.energy_offsets.assign(3, -626);
  const NepModel again = read(nep_text(model));
  EXPECT_TRUE(again.energy_offsets.empty());
  EXPECT_NEAR(energy_of(again), energy_of(model), 1e-10);
}

TEST(ModelFile, TheHeaderIsAsGpumdWritesIt) {
  NepModel model = sample_model(4);
  model.architecture.higher = {true};
  model.most_radial_neighbors = 73;
  model.most_angular_neighbors = 8;
  const std::string header =
      "nep4_zbl 3 Si O H\nzbl 0.9 1.8\ncutoff 5 4 4.5 3.5 4 3 73 8\nn_max 4 3\nbasis_size 6 5\nl_max 4 2 0\nANN 12 0\n";
  EXPECT_EQ(nep_text(model).substr(0, header.size()), header);
}

TEST(ModelFile, SaysWhatGpumdCannotLoad) {
  NepModel model = sample_model(4);
  EXPECT_TRUE(obstacles_in_gpumd(model).empty());
  model.zbl.outer = 3.2;
  model.architecture.neurons = 121;
  EXPECT_EQ(obstacles_in_gpumd(model).size(), 2);
}

TEST(ModelFile, RefusesOtherFamiliesAndDamageByName) {
  const std::array<std::string, 3> cases[] = {
      {"nep3", "nep4_dipole", "is a dipole model"},
      {"nep3", "nep4_polarizability", "is a polarizability model"},
      {"nep3", "nep4_zbl_temperature", "temperature-dependent"},
      {"nep3", "nep4_charge1", "is a charge model"},
      {"nep3", "nep4_vdw", "van der Waals"},
      {"nep3", "nep", "version 2"},
      {"nep3", "tersoff_1989", "does not start a NEP model"},
      {"nep3", "nep3_zbl", ":2: expected the zbl line"},
      {"C H", "C C", "listed twice"},
      {"5 4", "5 4 9 9 2.5 2 0.6", ":2: GPUMD 4.0"},
      {"ANN 1 0", "ANN 1 1", ":6: an ANN with two hidden layers"},
      {"ANN 1 0", "ANN 2000000000 0", "from 1 to 1024"},
      {"l_max 1 0", "l_max 1 2", "q_222 needs an l_max of 2"},
      {"13", "nan", ":19: \"nan\" is not a finite number"},
      {"15\n", "", "ends after 14 of the 15 numbers"},
      {"15\n", "15\n16\n", ":22: the file has more than"},
  };
  for (const auto& [from, to, message] : cases) {
    const std::string text = std::string(nep3).replace(nep3.find(from), from.size(), to);
    EXPECT_TRUE(test::refuses([&] { read(text); }, message));
  }
}

}  // namespace
}  // namespace millrace::potential::detail
