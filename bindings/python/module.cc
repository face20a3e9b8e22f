#include "bindings.h"

namespace sard::python {
namespace {

void TranslateError(const std::exception_ptr& thrown, void*) {
  if (!thrown) Park();  // Only the unwinding of a daemon thread is no C++ exception.
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (RaiseInterrupt()) return;
    PyErr_SetObject(ToPython(error.kind()).ptr(), ToPython(std::string(error.what())).ptr());
  }
}

}  // namespace
}  // namespace sard::python

NB_MODULE(_core, module) {
  using namespace sard::python;
  // The global registry and the package's classes are held until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateError);
  module.attr("__version__") = SARD_VERSION;
  BindValues(module);
  BindModel(module);
  BindIo(module);
  BindSchemas(module);
  BindSession(module);
  BindAnalysis(module);
  BindPasses(module);
}
