// How a command is declared. See commands/print.cc for a small one.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace sard::cli {

// The exit status.
constexpr int kSuccess = 0;
constexpr int kRefused = 1;  // A sard::Error gives this too.
constexpr int kWrongUsage = 2;

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  enum Count { kOptional, kRequired, kRepeated };

  std::string names;       // "-o,--output", or "MODEL" for a positional argument.
  std::string value_name;  // "FILE". An option with dashes and none of this is a flag.
  std::string help;
  Count count = kOptional;
};

using Options = std::vector<Option>;

// What the user gave, by each option's last name, such as "--output". A value of the wrong form is
// a UsageError.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;

  explicit Arguments(Values values) : values_(std::move(values)) {}

  bool Has(std::string_view name) const { return !Texts(name).empty(); }
  const std::vector<std::string>& Texts(std::string_view name) const;
  std::string Text(std::string_view name, std::string_view otherwise = "") const;
  // A file to write, or nothing. It must end in `suffix`, so that a slip cannot replace a model.
  std::string OutputPath(std::string_view name, std::string_view suffix) const;
  // The values of a repeated option, each of which may be a list with commas.
  std::vector<std::string> List(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t otherwise, int64_t least = 0,
              int64_t most = INT64_MAX) const;
  double Number(std::string_view name, double otherwise) const;
  // The position among `choices`, in any case, or 0 if the option is not given.
  int Choice(std::string_view name, const std::vector<std::string>& choices) const;

 private:
  Values values_;
};

// `option` is for the message of the UsageError.
int64_t ParseInt(std::string_view option, std::string_view text, int64_t least = 0,
                 int64_t most = INT64_MAX);
double ParseNumber(std::string_view option, std::string_view text);
std::string_view Trimmed(std::string_view text);
std::string Lowered(std::string text);
std::vector<std::string> Split(std::string_view text, char separator);  // Trims each part.

struct Command {
  std::string name;
  std::string summary;
  std::string example;           // One or more lines, each starting with "sard".
  std::vector<Options> options;  // Its own, and the groups from common_options.h.
  int (*run)(const Arguments&);  // Returns the exit status.
};

// const Registration kRun({.name = "run", ...});
struct Registration {
  explicit Registration(Command command);
};

const std::map<std::string, Command>& AllCommands();

}  // namespace sard::cli
