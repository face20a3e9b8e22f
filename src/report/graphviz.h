// Runs Graphviz, which is optional.
#pragma once

#include <string>
#include <vector>

#include "report/views.h"

namespace sard::report {

struct Layouts {
  std::vector<std::string> plain;  // In Graphviz's "plain" format.
  std::vector<int> of_view;        // A position in `plain`, which is past its end if there is none.
  std::string fault;               // Why some are missing, and what to do.
};

Layouts LayOut(const std::vector<View>& views, double seconds);

}  // namespace sard::report
