// What kernels have made of constants, so that a weight which several nodes or plans read is
// packed once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <tuple>
#include <typeindex>
#include <utility>
#include <vector>

#include "base/late_bytes.h"
#include "kernel/kernel.h"

namespace sard::kernel {

class PackedForms {
 public:
  // What `pack` returns, or what it returned before for the same constants in `inputs`. `recipe`
  // has all else that the result depends on. Each place in the code has forms of its own.
  template <class Pack>
  auto Get(const Request& request, std::initializer_list<size_t> inputs,
           std::vector<int64_t> recipe, const Pack& pack) {
    using Form = decltype(pack());
    std::vector<std::weak_ptr<const void>> sources;
    for (const size_t input : inputs) {
      const StoredTensor* constant =
          input < request.constants.size() ? request.constants[input] : nullptr;
      recipe.push_back(constant ? std::ssize(constant->dims) : -1);
      if (!constant) continue;
      recipe.insert(recipe.end(), constant->dims.begin(), constant->dims.end());
      recipe.push_back(static_cast<int>(constant->type));
      recipe.push_back(reinterpret_cast<intptr_t>(IdentityOf(constant->data)));
      sources.push_back(constant->data.owner());
    }
    Entry& entry = entries_[{typeid(Pack), std::move(recipe)}];
    const auto is_gone = [](const auto& source) { return source.expired(); };
    if (!entry.form || std::any_of(entry.sources.begin(), entry.sources.end(), is_gone))
      entry = {std::make_shared<Form>(pack()), std::move(sources)};
    return *static_cast<const Form*>(entry.form.get());
  }

 private:
  struct Entry {
    std::shared_ptr<const void> form;
    // Once one is gone, another constant may have its address.
    std::vector<std::weak_ptr<const void>> sources;
  };

  std::map<std::tuple<std::type_index, std::vector<int64_t>>, Entry> entries_;
};

}  // namespace sard::kernel
