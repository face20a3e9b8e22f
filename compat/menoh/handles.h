// The handles that more than one file looks into.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "profile.h"
#include "sard/model.h"

struct menoh_model_data {
  // The graph has no inputs or outputs, as a request gives those. An initializer whose data has no
  // owner points into the client's memory.
  sard::Model model;
  std::unordered_set<std::string> parameter_names;
};

struct menoh_variable_profile_table {
  sard::compat::Request request;
  std::unordered_map<std::string, sard::compat::Profile> profiles;
};
