// The part of the glue that talks to the JVM: threads, references, handles and exceptions.
#pragma once

#include <jni.h>

#include <any>
#include <memory>

#include "sard/bytes.h"

namespace sard::java {

// This thread's environment. One of sard's own threads is attached on first use.
JNIEnv* Env();

// A global reference, which any thread may drop.
using Ref = std::shared_ptr<_jobject>;
Ref Keep(jobject object);
// The object that `owner` keeps, if it came from Keep, and else null.
jobject KeptBy(const std::shared_ptr<const void>& owner);

// A Java exception on its way through C++ frames.
struct JavaException {
  Ref thrown;
};
// Throws a pending SardException as the Error of its kind, and any other as a JavaException.
void RethrowPending();

// A sard.Handle that owns `object`.
jobject NewHandle(std::any object);
// A copy of what the handle owns. If it is closed, this throws an IllegalStateException.
std::any Open(jobject handle);

jbyteArray NewArray(std::string_view bytes);
jobjectArray NewMessage(jsize length);
// A read-only ByteBuffer that keeps `bytes` alive.
jobject NewBuffer(const Bytes& bytes);
// Gives a message to a sard.Native.Callback, and returns its reply.
jobjectArray CallBack(jobject callback, jobjectArray message);

}  // namespace sard::java
