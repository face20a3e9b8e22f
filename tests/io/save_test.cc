#include <gmock/gmock.h>

#include <thread>

#include "sard/io.h"
#include "support/in_folder.h"
#include "support/tensors.h"

namespace sard::test {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using SavingTest = InFolder;

const SaveOptions kExternal = {.weights = WeightStorage::kExternal};

Model ModelOf(int64_t size) {
  Model model;
  model.graph.initializers.emplace_back(Tensor::Of({size}, std::vector<int64_t>(size, size)), "w");
  return model;
}

TEST_F(SavingTest, ReplacesFilesThatAreOpen) {
  const std::string path = folder_ + "mein Größtes 模型.onnx";
  for (const SaveOptions& options : {SaveOptions(), kExternal}) {
    SaveModel(ModelOf(50'000), path, options);
    const Model old = LoadModel(path);
    SaveModel(ModelOf(70'000), path, options);
    EXPECT_EQ(SerializeModel(old), SerializeModel(ModelOf(50'000)));
    SaveModel(LoadModel(path), path, options);
    EXPECT_EQ(SerializeModel(LoadModel(path)), SerializeModel(ModelOf(70'000)));
  }
  EXPECT_THAT(os::ListFolder(folder_),
              UnorderedElementsAre("mein Größtes 模型.onnx", "mein Größtes 模型.onnx.data"));
}

TEST_F(SavingTest, SavesToOnePathAtOnceLeaveOneWholeModel) {
  const std::string path = folder_ + "m.onnx";
  std::vector<std::thread> savers;
  for (const int64_t size : {500, 600, 700}) {
    savers.emplace_back([&, size] {
      for (int round = 0; round < 8; ++round)
        EXPECT_NO_THROW(SaveModel(ModelOf(size), path, kExternal));
    });
  }
  for (std::thread& saver : savers) saver.join();
  const Model saved = LoadModel(path);
  EXPECT_EQ(SerializeModel(saved), SerializeModel(ModelOf(saved.graph.initializers[0].dims[0])));
  EXPECT_THAT(os::ListFolder(folder_), UnorderedElementsAre("m.onnx", "m.onnx.data"));
}

TEST_F(SavingTest, NoSpellingOfAPathDestroysWeights) {
  SaveModel(ModelOf(500), folder_ + "m.onnx", kExternal);
  for (const char* name : {"m.onnx.data", "./m.onnx.data", "M.ONNX.DATA", ".\\m.onnx.data"}) {
    if (!os::StatusOf(folder_ + name)) continue;  // On this system, it is another name.
    EXPECT_THAT(MessageOf<FileError>([&] { SaveModel(ModelOf(1), folder_ + name); }),
                HasSubstr("it holds the weights of"))
        << name;
  }
  EXPECT_EQ(SerializeModel(LoadModel(folder_ + "m.onnx")), SerializeModel(ModelOf(500)));
}

}  // namespace
}  // namespace sard::test
