#pragma once

// The shared library exports only what carries this mark.
#if !defined(_WIN32)
#define SARD_API __attribute__((visibility("default")))
#elif defined(SARD_BUILDING_DLL)
#define SARD_API __declspec(dllexport)
#else
#define SARD_API  // It exports no data, so its users need no dllimport.
#endif

// Declares copy and move operations that the library defines. The model's types hold one another
// recursively, so inline ones would be compiled again by every file that copies a node.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SARD_VALUE_TYPE(Name)       \
  Name();                           \
  Name(const Name&);                \
  Name(Name&&) noexcept;            \
  Name& operator=(const Name&);     \
  Name& operator=(Name&&) noexcept; \
  ~Name()

#define SARD_DEFINE_VALUE_TYPE(Name)                \
  Name::Name() = default;                           \
  Name::Name(const Name&) = default;                \
  Name::Name(Name&&) noexcept = default;            \
  Name& Name::operator=(const Name&) = default;     \
  Name& Name::operator=(Name&&) noexcept = default; \
  Name::~Name() = default
// NOLINTEND(bugprone-macro-parentheses)
