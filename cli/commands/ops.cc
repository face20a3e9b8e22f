#include "cli/common_options.h"
#include "cli/terminal.h"
#include "sard/error.h"
#include "sard/registry.h"
#include "sard/text.h"

namespace sard::cli {
namespace {

using Schemas = std::vector<std::shared_ptr<const Schema>>;

std::string DomainName(const Schema& schema) {
  return schema.domain().empty() ? "ai.onnx" : schema.domain();
}

std::string VersionsText(const Schema& schema) {
  std::vector<std::string> versions;
  for (const int version : schema.versions()) versions.push_back(std::to_string(version));
  return Join(versions);
}

std::string Summary(const Schema& schema) {
  return schema.doc() + (schema.deprecated() ? " Deprecated." : "");
}

std::string Arity(const Port& port) {
  if (port.flags & kVariadic) return "variadic";
  return port.flags & kOptional ? "optional" : "single";
}

// As in the text syntax.
std::string DefaultText(const AttributeSpec& attribute) {
  const std::string text = ToText(*attribute.default_value);
  return text.substr(text.find("= ") + 2);
}

Json PortsJson(const std::vector<Port>& ports) {
  Json list = Json::Array();
  for (const Port& port : ports)
    list.Add(Json::Object({{"name", port.name}, {"type", port.type}, {"arity", Arity(port)}}));
  return list;
}

Json SchemaJson(const Schema& schema) {
  Json attributes = Json::Array();
  for (const AttributeSpec& spec : schema.attributes()) {
    attributes.Add(Json::Object({{"name", spec.name},
                                 {"type", ToString(spec.type)},
                                 {"required", spec.required},
                                 {"default", spec.default_value ? DefaultText(spec) : Json()}}));
  }
  Json constraints = Json::Object();
  for (const TypeConstraint& constraint : schema.constraints())
    constraints.Set(constraint.name, constraint.allowed.Names());
  return Json::Object({{"name", schema.name()},
                       {"domain", DomainName(schema)},
                       {"since_version", schema.since_version()},
                       {"versions", schema.versions()},
                       {"deprecated", schema.deprecated()},
                       {"doc", schema.doc()},
                       {"inputs", PortsJson(schema.inputs())},
                       {"outputs", PortsJson(schema.outputs())},
                       {"attributes", attributes},
                       {"constraints", constraints}});
}

void PrintSchema(const Schema& schema) {
  PrintLine(Format("{} ({}, since opset {}; versions {})", schema.name(), DomainName(schema),
                   schema.since_version(), VersionsText(schema)),
            Style::kBold);
  PrintLine(Summary(schema));
  PrintLine();
  Table table;
  const auto add_ports = [&](const std::string& role, const std::vector<Port>& ports) {
    for (const Port& port : ports)
      table.Add({role, port.name, port.type, Arity(port) == "single" ? "" : Arity(port)});
  };
  add_ports("input", schema.inputs());
  add_ports("output", schema.outputs());
  for (const AttributeSpec& spec : schema.attributes()) {
    const std::string need = spec.required ? "required" : "optional";
    table.Add({"attribute", spec.name, ToString(spec.type),
               spec.default_value ? "default " + DefaultText(spec) : need});
  }
  table.Print();
  PrintLine();
  for (const TypeConstraint& constraint : schema.constraints()) {
    PrintLine(Format("{}: {}", constraint.name, Join(constraint.allowed.Names())));
  }
}

void PrintMarkdown(const Schemas& schemas) {
  std::string page =
      "# Operators\n\n`sard ops --markdown` writes this page. `sard ops NAME` shows an operator's "
      "inputs, outputs,\nattributes and types.\n";
  std::string domain;
  for (const auto& schema : schemas) {
    if (DomainName(*schema) != domain) {
      domain = DomainName(*schema);
      page += Format("\n## {}\n\n| Operator | Versions | What it does |\n| --- | --- | --- |\n",
                     domain);
    }
    page += Format("| {} | {} | ", schema->name(), VersionsText(*schema));
    for (const char c : Summary(*schema)) {
      if (c == '|' || c == '*') page += '\\';
      page += c;
    }
    page += " |\n";
  }
  PrintDocument(page);
}

// The operators of that name in any case, with or without their domain; or else those whose name
// contains it.
Schemas Select(const Schemas& all, const std::string& name) {
  Schemas same;
  Schemas similar;
  const std::string wanted = Lowered(name);
  for (const auto& schema : all) {
    const std::string full_name = Lowered(DomainName(*schema) + '.' + schema->name());
    if (wanted == Lowered(schema->name()) || wanted == full_name) same.push_back(schema);
    if (full_name.find(wanted) != std::string::npos) similar.push_back(schema);
  }
  // The default domain comes first, and a bare name means its operator.
  return same.empty() ? similar : Schemas{same[0]};
}

int Ops(const Arguments& arguments) {
  const int64_t opset = arguments.Int("--opset", INT64_MAX, 1);
  Schemas all;
  for (const auto& newest : Registry::Global().List()) {
    if (auto schema = Registry::Global().Find(newest->name(), newest->domain(), opset))
      all.push_back(std::move(schema));
  }
  const std::string name(Trimmed(arguments.Text("NAME")));
  const Schemas schemas = Select(all, name);
  if (schemas.empty()) {
    throw InputError(Format("there is no operator {}{}. `sard ops` lists them all.", Quoted(name),
                            arguments.Has("--opset") ? Format(" in opset {}", opset) : ""));
  }
  if (arguments.Has("--json")) {
    Json list = Json::Array();
    for (const auto& schema : schemas) list.Add(SchemaJson(*schema));
    list.Print();
  } else if (arguments.Has("--markdown")) {
    PrintMarkdown(schemas);
  } else if (schemas.size() == 1) {
    PrintSchema(*schemas[0]);
  } else {
    Table table({"operator", "domain", ">since", "what it does"});
    for (const auto& schema : schemas)
      table.Add({schema->name(), DomainName(*schema), std::to_string(schema->since_version()),
                 Summary(*schema)});
    table.Print();
  }
  return kSuccess;
}

const Registration kOps({
    .name = "ops",
    .summary = "Lists the operators, or describes one",
    .example = "sard ops\n"
               "sard ops Softmax --opset 11",
    .options = {{{"NAME", "", "An operator, or a part of a name"},
                 {"--opset", "N", "Shows the versions that are current in this opset (the newest)"},
                 {"--markdown", "", "Prints a table in Markdown"}},
                JsonFlag()},
    .run = Ops,
});

}  // namespace
}  // namespace sard::cli
