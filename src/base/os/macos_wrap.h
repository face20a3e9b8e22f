// Apple's linker has no --wrap, which base/working_memory.cc needs. Every file of the library
// starts with this one there, and so makes the calls that the linker would have made.
#pragma once

void* operator new(decltype(sizeof(0))) asm("__wrap__Znwm");
void operator delete(void*, decltype(sizeof(0))) noexcept asm("__wrap__ZdlPvm");
