#include "physics/bnn/images/catalog.hpp"

#include <gtest/gtest.h>

#include "physics/bnn/images/image_set.hpp"
#include "tests/support/refusal.hpp"
#include "tests/support/temporary_folder.hpp"

namespace millrace::test {
namespace {

using namespace bnn::detail;
namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

std::string text_of(const CatalogEntry& entry) {
  return entry.name + '|' + (entry.label ? std::to_string(*entry.label) : "");
}

Lines entries(const std::unique_ptr<Catalog>& catalog) {
  Lines lines;
  while (const std::optional<CatalogEntry> entry = catalog->next()) lines.push_back(text_of(*entry));
  return lines;
}

void create(const TemporaryFolder& folder, const Lines& names) {
  for (const std::string& name : names) {
    fs::create_directories((folder / name).parent_path());
    folder.write(name, "");
  }
}

TEST(Folder, IsSortedHoweverFewNamesAreHeld) {
  const TemporaryFolder folder;
  create(folder,
         {"b/3.png", "b/10.JPG", "b/2.jpeg", "b/1.png", "a/x/y.png", "loose.png", "__MACOSX/b/._1.png", ".git/c.png"});
  for (const std::size_t held : {1, 2, 3, 100}) {
    EXPECT_EQ(entries(open_folder(folder.path(), "", held)),
              (Lines{"a/x/y.png|0", "b/1.png|1", "b/10.JPG|1", "b/2.jpeg|1", "b/3.png|1", "loose.png|"}));
  }
}

TEST(Folder, NumbersAreClassNumbers) {
  const TemporaryFolder folder;
  create(folder, {"10/a.png", "2/a.png", "007/a.png"});
  EXPECT_EQ(entries(open_folder(folder.path(), "")), (Lines{"007/a.png|7", "10/a.png|10", "2/a.png|2"}));
  EXPECT_TRUE(refuses([&] { open_folder(folder.path(), folder.write("names", "10\n2\n")); }, "subfolder \"007\""));
  fs::create_directory_symlink(folder.path(), folder / "2/loop");
  EXPECT_TRUE(refuses([&] { entries(open_folder(folder.path(), "")); }, "link to a folder that holds it"));
}

TEST(Folder, OrdersThatMayNotBeTheUsersAreRefusedOrNoted) {
  const TemporaryFolder folder;
  create(folder, {"bare/a10.png", "bare/a2.png", "padded/a02.png", "padded/a10.png", "sets/2/a.png", "sets/10/a.png"});
  const auto noted = [&](const char* images, const fs::path& labels, const fs::path& classes) {
    Lines remarks;
    ImageSet(folder / images, labels, classes).survey(11, {}, remarks);
    return remarks.empty() ? "" : remarks.front();
  };
  const fs::path labels = folder.write("labels", "0\n1\n"), classes = folder.write("classes", "name\n10\n2\n");
  EXPECT_TRUE(refuses([&] { noted("bare", labels, ""); }, R"("a10.png" comes before "a2.png")"));
  const fs::path swapped = folder.write("swapped", "file,label,fold\na10.png,0,1\na02.png,1,1\n");
  EXPECT_TRUE(refuses([&] { noted("padded", swapped, ""); }, "swapped:2: this label is for \"a10.png\""));
  EXPECT_EQ(noted("padded", labels, ""), "");
  EXPECT_EQ(noted("bare", "", ""), "");
  EXPECT_NE(noted("sets", "", "").find("sorts 10 before 2"), std::string::npos);
  EXPECT_TRUE(refuses([&] { noted("sets", "", classes); }, "has 3 lines, but the models have 11"));
  create(folder, {"bare/a3.bmp"});
  EXPECT_TRUE(refuses([&] { noted("bare", "", ""); }, "a3.bmp: only JPEG and PNG"));
}

TEST(List, LinesAsPeopleWriteThem) {
  const std::pair<const char*, const char*> cases[] = {
      {"a b 1.jpg 7", "a b 1.jpg|7"}, {"  a.jpg\t\t+7 ", "a.jpg|7"}, {"\"a, b.jpg\";\"7\";", "a, b.jpg|7"},
      {"a 1.jpg", "a 1.jpg|"},        {"#1.jpg 7", "#1.jpg|7"},      {"#1.jpg", "#1.jpg|"},
      {"# made in 2020", "none"},     {"#version 2", "none"},        {" ,, ", "none"}};
  for (const auto& [line, expected] : cases) {
    const std::optional<CatalogEntry> entry = parse_list_line(line);
    EXPECT_EQ(entry ? text_of(*entry) : "none", expected) << line;
  }
}

TEST(List, FaultsAreFoundBeforeAnyImageIsRead) {
  const TemporaryFolder folder;
  create(folder, {"a.png"});
  const auto refused = [&](const std::string& list, const char* why) {
    Lines remarks;
    return refuses([&] { ImageSet(folder.write("list", list), "", "").survey(5, {folder / "a.png"}, remarks); }, why);
  };
  create(folder, {"b.png"});
  EXPECT_TRUE(refused("b.png 1\n\nc.png 2\n", "list:3: there is no image \"c.png\""));
  EXPECT_TRUE(refused("b.png 1\nb.png cat\n", "list:2: \"b.png cat\" does not end in a class number"));
  EXPECT_TRUE(refused("sep=,\nMy images\npath,label\nc.png,2\n", "list:4: there is no image \"c.png\""));
  EXPECT_TRUE(refused("label,path\n1,b.png\n", "a line is a path and then a class number"));
  EXPECT_TRUE(refused("path,fold\nb.png,1\n", "list:2: the last column of a list is the label"));
  EXPECT_TRUE(refused("b.png -1\n", "list:1: the label is -1"));
  EXPECT_TRUE(refused("3\n", "a label without a path"));
  EXPECT_TRUE(refused("\n", "no JPEG or PNG images"));
  EXPECT_TRUE(refused("a.png 1\n", "are the same file"));
  EXPECT_TRUE(refused(std::string(5000, 'x') + " 1", "limited to 4096 bytes"));
}

}  // namespace
}  // namespace millrace::test
