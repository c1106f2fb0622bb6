// Stands in for libFuzzer in the ordinary build: the same targets and seeds, with a fixed series of mutations.
#include <gtest/gtest.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <set>

#include "tests/fuzz/target.hpp"

namespace millrace::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int mutations_of_a_seed = 300;

/// The executable mutated_NAME has the seeds in the folder NAME.
std::set<fs::path> seed_files() {
  const std::string_view target = std::string_view(program_invocation_short_name).substr(sizeof "mutated");
  return {fs::directory_iterator(fs::path(SEEDS) / target), fs::directory_iterator()};
}

std::string contents_of(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string mutated(std::string bytes, std::mt19937& random) {
  constexpr std::array words{"-1", "0", "1e308", "1e-320", "nan", "2147483648", "99999999999999999999", "\"",
                             "\\", "[", "=",     ",",      "\n",  "\r",         "\xFF\xFF\xFF\x7F"};
  for (unsigned edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random() % bytes.size(), length = 1 + random() % 8;
    const unsigned kind = random() % 8;
    if (kind == 0) bytes.resize(at);
    if (kind == 1) bytes.erase(at, length);
    if (kind == 2) bytes.insert(at, bytes.substr(at, length));
    if (kind == 3 || kind == 4) bytes.replace(at, kind - 3, words.at(random() % words.size()));
    if (kind > 4) bytes[at] = static_cast<char>(random());
  }
  return bytes;
}

TEST(Seeds, AreTaken) {
  ASSERT_FALSE(seed_files().empty());
  for (const fs::path& file : seed_files()) EXPECT_NO_THROW(parse(contents_of(file))) << file;
}

TEST(Mutations, AreTakenOrRefusedAsBadInput) {
  int taken = 0, refused = 0;
  for (const fs::path& file : seed_files()) {
    const std::string seed = contents_of(file);
    std::mt19937 random(1);
    for (int round = 0; round < mutations_of_a_seed; ++round) {
      const std::string bytes = mutated(seed, random);
      ASSERT_NO_THROW(++(accepts([&] { parse(bytes); }) ? taken : refused)) << file << ", mutation " << round;
    }
  }
  EXPECT_GT(taken, 0);
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace millrace::fuzz
