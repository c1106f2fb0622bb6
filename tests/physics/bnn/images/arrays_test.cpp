#include <gtest/gtest.h>
#include <zlib.h>

#include <fstream>
#include <iterator>

#include "physics/bnn/images/image_set.hpp"
#include "tests/physics/bnn/images/corruption.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace millrace::test {
namespace {

using namespace bnn::detail;
using namespace std::string_literals;

std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                const char* order = "False") {
  const std::string header = "{'descr': " + type + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

class Arrays : public testing::Test {
 protected:
  std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen((folder_ / "packed").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    std::ifstream packed(folder_ / "packed");
    return {std::istreambuf_iterator<char>(packed), {}};
  }

  /// The last image, as a network of 2 x 2 grey pixels and 3 classes would get it.
  std::string last_image(const std::string& bytes, const std::string& labels = "") const {
    const ImageSet set(folder_.write("images", bytes), labels.empty() ? "" : folder_.write("labels", labels), "");
    std::vector<std::string> remarks;
    const std::int64_t count = set.survey(3, {}, remarks).images;
    const std::unique_ptr<ImageSource> source = set.open({2, 2, 1}, {});
    const Preparation preparation({2, 2, 1}, {}, source->floats());
    std::array<float, 4> pixels{};
    const ImageTarget target{&preparation, reinterpret_cast<std::byte*>(pixels.data())};
    source->load(count - 1, 1, {&target, 1}, [](int, const auto& body) { body(0); });
    return {reinterpret_cast<const char*>(pixels.data()), source->floats() ? 16U : 4U};
  }

  testing::AssertionResult refused(const std::string& bytes, const char* why, const std::string& labels = "") const {
    return refuses([&] { last_image(bytes, labels); }, why);
  }

  TemporaryFolder folder_;
  const std::string two_ = npy("'|u1'", "(2, 2, 2)", "abcdefgh");
};

TEST_F(Arrays, SkipsToAnyImage) {
  const std::string many = npy("'|u1'", "(50000L, 2L, 2L)", std::string(199996, 'x') + "last");
  EXPECT_EQ(last_image(many), "last");
  EXPECT_EQ(last_image(gzipped(many)), "last");
  std::string interleaved;
  for (const char letter : "lsat"s) interleaved += std::string(49999, 'x') + letter;
  EXPECT_EQ(last_image(npy("'|u1'", "(50000, 2, 2)", interleaved, "True")), "last");
}

TEST_F(Arrays, HugeClaimsAreRefusedFromTheHeader) {
  EXPECT_TRUE(refused("\0\0\x08\x03"s + std::string(12, '\xFF'), "the limit is"));
  EXPECT_TRUE(refused(npy("'<f8'", "(4000000000, 10000, 10000)", ""), "cut short"));
  EXPECT_TRUE(refused(gzipped(npy("'<f8'", "(1, 10000, 10000)", "")), "cut short"));
  EXPECT_TRUE(refused(npy("'|u1'", "(1, 4294967296, 4294967296)", ""), "the limit is"));
  EXPECT_TRUE(refused(npy("'|u1'", "(99999999999999999999, 2, 2)", ""), "not a size"));
  EXPECT_TRUE(refused("\x93NUMPY\2\0\xFF\xFF\xFF\x7F{"s, "header claims"));
}

TEST_F(Arrays, FaultsAreNamed) {
  EXPECT_TRUE(refused(two_ + "i", "too long"));
  EXPECT_TRUE(refused(gzipped(two_ + "i"), "too long"));
  EXPECT_TRUE(refused(gzipped(two_.substr(0, two_.size() - 1)), "cut short"));
  EXPECT_TRUE(refused(npy("'|O'", "(2,)", ""), "of type \"|O\""));
  EXPECT_TRUE(refused(npy("'|u1'", "(0, 2, 2)", ""), "is empty"));
  EXPECT_TRUE(refused(npy("'|u1'", "(2,)", "ab"), "is not that of images"));
  EXPECT_TRUE(refused(npy("'|u1'", "(1, 2, 2, 2)", "abcdefgh"), "image.layout"));
  EXPECT_TRUE(refused(npy("'|i1'", "(1, 2, 2)", "abc\xFF"), "image 0: it holds -1"));
  EXPECT_TRUE(refused(gzipped(npy("'|u1'", "(2, 2, 2)", "abcdefgh", "True")), "unpack it"));
}

TEST_F(Arrays, LabelsMustFitImagesAndClasses) {
  EXPECT_EQ(last_image(two_, "label\r\n0\r\n\r\n2.0\r\n"), "efgh");
  for (const char* text : {"Test set\n\nid;label\n1;2\n2;0\n", ",0\n0,2\n1,0\n", "a.png 2\nb.png 0\n"}) {
    EXPECT_EQ(last_image(two_, text), "efgh") << text;
  }
  for (const char* text : {"2,0\n1,0\n", "2,255,0\n0,17,0\n", "name,digit,fold\na,2,1\nb,0,1\n",
                           "digit,fold\n0,1\n1,1\n", "name,digit,fold\na,two,1\nb,one,1\n", "id,label\n1,2\n0,0\n",
                           "name,label,class\na,2,1\nb,0,1\n", "a 2 1\nb 0 1\n"}) {
    EXPECT_TRUE(refused(two_, "which number is the label", text)) << text;
  }
  EXPECT_TRUE(refused(two_, "labels:2: \"1,000\" has no class number", "2\n1,000\n"));
  EXPECT_EQ(last_image(two_, "file,label,index\na.png,cat,2\nb.png,dog,0\n"), "efgh");
  EXPECT_TRUE(refused(two_, "labels:2: \"dog\" does not end in a class number", "cat\ndog\n"));
  EXPECT_TRUE(refused(two_, "labels:2: \"a,NA\" has no class number", "name,label\na,NA\nb,0\nc,1\n"));
  EXPECT_TRUE(refused(two_, "unpack it", "PK\3\4 arrays"));
  EXPECT_TRUE(refused(two_, "has 1 labels", "0\n"));
  EXPECT_TRUE(refused(two_, "more than 2 labels", "0\n1\n2\n"));
  EXPECT_TRUE(refused(two_, "labels:2: the label is 3", "1\n3\n"));
  EXPECT_TRUE(refused(two_, "labels:2: \"cat\"", "1\ncat\n"));
  EXPECT_TRUE(refused(two_, "entry 1: a row of labels", npy("'|u1'", "(2, 2)", "\0\1\1\1"s)));
}

TEST_F(Arrays, TheLabelsAreFoundAmongOtherColumns) {
  for (const char* text : {"id,Label,fold\n0,2,1\n1,0,1\n", "class;name\n2;\"a;1\"\n0;b\n", "name,digit\n#1,2\n#2,0\n",
                           "# made in 2020\nimage 1 2\nimage 2 0\n", "# name label fold\na 2 1\nb 0 1\n",
                           "\"name\"|\"digit\"\r\n\"a, 1\"|\"2\"\r\n|\r\nb|0\r\n"}) {
    const std::unique_ptr<Labels> labels = open_labels(folder_.write("labels", text));
    EXPECT_EQ(labels->next(), 2) << text;
    EXPECT_EQ(labels->next(), 0) << text;
    EXPECT_FALSE(labels->next()) << text;
  }
}

TEST_F(Arrays, CorruptFilesAreReadOrRefused) {
  const std::string samples[] = {two_, gzipped(two_), npy("'>f2'", "(2, 1, 3, 2)", std::string(24, '<'), "True"),
                                 "\0\0\x08\x03\0\0\0\1\0\0\0\2\0\0\0\2wxyz"s};
  std::mt19937 random(1);
  int refusals = 0;
  constexpr int trials = 600;
  for (int trial = 0; trial < trials; ++trial) {
    try {
      last_image(corrupted(samples[trial % 4], random));
    } catch (const InputError&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, trials / 2);
  EXPECT_LT(refusals, trials);
}

}  // namespace
}  // namespace millrace::test
