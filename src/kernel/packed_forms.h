// What kernels have made of constants, so that a weight which several nodes read is packed once.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <tuple>
#include <typeindex>
#include <utility>
#include <vector>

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
    std::vector<Bytes> sources;
    for (const size_t input : inputs) {
      const StoredTensor* constant =
          input < request.constants.size() ? request.constants[input] : nullptr;
      recipe.push_back(constant ? std::ssize(constant->dims) : -1);
      if (!constant) continue;
      recipe.insert(recipe.end(), constant->dims.begin(), constant->dims.end());
      recipe.push_back(static_cast<int>(constant->type));
      recipe.push_back(reinterpret_cast<intptr_t>(constant->data.data()));
      sources.push_back(constant->data);
    }
    Entry& entry = entries_[{typeid(Pack), std::move(recipe)}];
    if (!entry.form) entry = {std::make_shared<Form>(pack()), std::move(sources)};
    return *static_cast<const Form*>(entry.form.get());
  }

 private:
  struct Entry {
    std::shared_ptr<const void> form;
    std::vector<Bytes> sources;  // While they live, no other constant can have their addresses.
  };

  std::map<std::tuple<std::type_index, std::vector<int64_t>>, Entry> entries_;
};

}  // namespace sard::kernel
