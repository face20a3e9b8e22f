#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "base/format.h"
#include "base/os/files.h"
#include "base/os/process.h"

namespace sard::test {

// A test with a folder of its own, whose name has spaces and is not ASCII.
class InFolder : public ::testing::Test {
 protected:
  InFolder() { std::filesystem::create_directory(path_); }
  ~InFolder() override { std::filesystem::remove_all(path_); }

  std::string Make(const std::string& name, std::string_view content) const {
    const std::string path = folder_ + name;
    const os::File file = os::File::CreateLike(path, path);
    EXPECT_TRUE(file.Write(content) && file.Sync());
    return path;
  }

  const std::string folder_ = Format("{}模型 für {}/", ::testing::TempDir(), os::ProcessId());
  const std::filesystem::path path_ = std::u8string(folder_.begin(), folder_.end());
};

}  // namespace sard::test
