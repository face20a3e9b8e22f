#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <functional>

#include "sard/io.h"

namespace {
std::function<void()> after_rename;
}

// Only a rename changes what a reader sees, so after each one is every state that a kill can leave.
extern "C" int rename(const char* from, const char* to) noexcept(noexcept(remove(""))) {
  const int result = renameat(AT_FDCWD, from, AT_FDCWD, to);
  if (after_rename) after_rename();
  return result;
}

namespace sard {
namespace {

Model ModelOf(int64_t size) {
  Model model;
  for (const char* name : {"a", "b"}) {
    model.graph.initializers.emplace_back(
        Tensor::Of({size}, std::vector<int64_t>(size, size + *name)), name);
  }
  return model;
}

TEST(SaveTest, ModelAndDataAgreeAtEveryMoment) {
  std::string folder = testing::TempDir() + "saveXXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const std::string path = folder + "/m.onnx";
  const SaveOptions external = {.weights = WeightStorage::kExternal};
  SaveModel(ModelOf(500), path, external);

  std::vector<std::string> states;
  after_rename = [&] { states.push_back(SerializeModel(LoadModel(path))); };
  SaveModel(ModelOf(700), path, external);
  after_rename = nullptr;
  EXPECT_TRUE(states == std::vector(3, SerializeModel(ModelOf(700))));
  EXPECT_EQ(std::filesystem::remove_all(folder), 3);  // The folder, the model and its data.
}

TEST(SaveTest, TheNextSaveTidiesUpAfterAKillAtAnyMoment) {
  const SaveOptions external = {.weights = WeightStorage::kExternal};
  for (const bool replaces : {false, true}) {
    for (int renames = 1; renames <= 3; ++renames) {
      std::string folder = testing::TempDir() + "saveXXXXXX";
      ASSERT_NE(mkdtemp(folder.data()), nullptr);
      const std::string path = folder + "/m.onnx";
      if (replaces) SaveModel(ModelOf(500), path, external);
      if (fork() == 0) {
        after_rename = [left = renames]() mutable {
          if (--left == 0) _exit(0);
        };
        SaveModel(ModelOf(700), path, external);
        _exit(1);
      }
      int status = 1;
      wait(&status);
      ASSERT_EQ(status, 0);
      SaveModel(ModelOf(1), folder + "/other.onnx");
      EXPECT_EQ(SerializeModel(LoadModel(path)), SerializeModel(ModelOf(700)));
      SaveModel(ModelOf(900), path, external);
      EXPECT_TRUE(std::filesystem::exists(path + ".data"));
      EXPECT_EQ(std::filesystem::remove_all(folder), 4);
    }
  }
}

}  // namespace
}  // namespace sard
