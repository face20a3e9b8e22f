#include "jvm.h"

#include <iterator>
#include <mutex>

#include "codec.h"
#include "sard/cancel.h"
#include "sard/error.h"

namespace sard::java {
namespace {

JavaVM* vm;
jclass object_class, handle_class, native_class, error_class, closed_class;
jmethodID new_handle, adopt, call_back, new_error, describe_error;
jmethodID is_interrupted;
jfieldID handle_address;

struct Attachment {
  ~Attachment() {
    if (attached) vm->DetachCurrentThread();
  }
  bool attached = false;
};

struct DeleteRef {
  void operator()(jobject) const {
    if (JNIEnv* env = Env()) env->DeleteGlobalRef(object);
  }
  jobject object;
};

// Closing empties a box, and only the garbage collector frees it. A call works on its own copy of
// the content, so nothing that Java code does can leave it with a dangling pointer.
struct Box {
  std::mutex mutex;
  std::any content;
};

// NOLINTNEXTLINE(performance-no-int-to-ptr): Java has no other way to hold a pointer.
Box* BoxAt(jlong address) { return reinterpret_cast<Box*>(address); }

template <class T>
T Checked(T result) {
  RethrowPending();
  return result;
}

void Raise(JNIEnv* env, ErrorKind kind, std::string_view message) {
  jbyteArray text = env->NewByteArray(static_cast<jsize>(message.size()));
  if (!text) return;
  env->SetByteArrayRegion(text, 0, static_cast<jsize>(message.size()),
                          reinterpret_cast<const jbyte*>(message.data()));
  jobject error = env->CallStaticObjectMethod(native_class, new_error, kind, text);
  if (!env->ExceptionCheck()) env->Throw(static_cast<jthrowable>(error));
}

jobjectArray Invoke(JNIEnv* env, jclass, jobjectArray message) {
  try {
    const CancelScope interrupts([env] {
      const bool interrupted = env->CallStaticBooleanMethod(native_class, is_interrupted);
      env->ExceptionClear();
      return interrupted;
    });
    Decoder arguments(message);
    Encoder result;
    AllOperations().at(arguments.Get<std::string>())(arguments, result);
    return result.Finish();
  } catch (const JavaException& exception) {
    env->Throw(static_cast<jthrowable>(exception.thrown.get()));
  } catch (const Error& error) {
    Raise(env, error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    Raise(env, ErrorKind::kLimit, "native memory ran out. Use a smaller model or input.");
  } catch (const std::exception& error) {
    Raise(env, ErrorKind::kInput, std::string("an argument is out of range: ") + error.what());
  }
  return nullptr;
}

void Empty(JNIEnv*, jclass, jlong address) {
  std::any content;  // Destroyed after the lock is released.
  const std::lock_guard lock(BoxAt(address)->mutex);
  content.swap(BoxAt(address)->content);
}

void Free(JNIEnv*, jclass, jlong address) { delete BoxAt(address); }

template <class F>
JNINativeMethod Method(const char* name, const char* signature, F* function) {
  return {const_cast<char*>(name), const_cast<char*>(signature), reinterpret_cast<void*>(function)};
}

jclass FindClass(const char* name) {
  return static_cast<jclass>(Env()->NewGlobalRef(Env()->FindClass(name)));
}

}  // namespace

JNIEnv* Env() {
  void* env = nullptr;
  if (vm->GetEnv(&env, JNI_VERSION_10) == JNI_EDETACHED) {
    thread_local Attachment attachment;
    attachment.attached = vm->AttachCurrentThreadAsDaemon(&env, nullptr) == JNI_OK;
  }
  return static_cast<JNIEnv*>(env);
}

Ref Keep(jobject object) {
  jobject global = Env()->NewGlobalRef(object);
  if (!global) throw std::bad_alloc();
  return {global, DeleteRef{global}};
}

jobject KeptBy(const std::shared_ptr<const void>& owner) {
  const auto* deleter = std::get_deleter<DeleteRef>(owner);
  return deleter ? deleter->object : nullptr;
}

void RethrowPending() {
  JNIEnv* env = Env();
  if (!env->ExceptionCheck()) return;
  jthrowable thrown = env->ExceptionOccurred();
  env->ExceptionClear();
  if (env->IsInstanceOf(thrown, error_class)) {
    jobject message = env->CallStaticObjectMethod(native_class, describe_error, thrown);
    if (!env->ExceptionCheck()) {
      Decoder error(static_cast<jobjectArray>(message));
      const auto kind = error.Get<ErrorKind>();
      Throw(kind, error.Get<std::string>());
    }
    env->ExceptionClear();
  }
  throw JavaException{Keep(thrown)};
}

jobject NewHandle(std::any object) {
  auto* box = new Box{.content = std::move(object)};
  return Checked(Env()->NewObject(handle_class, new_handle, reinterpret_cast<jlong>(box)));
}

std::any Open(jobject handle) {
  if (Env()->IsInstanceOf(handle, handle_class)) {
    Box* box = BoxAt(Env()->GetLongField(handle, handle_address));
    const std::lock_guard lock(box->mutex);
    if (box->content.has_value()) return box->content;
  }
  Env()->ThrowNew(closed_class, "the session or registry is closed. Close it after its last use.");
  return Checked(std::any());
}

jbyteArray NewArray(std::string_view bytes) {
  const jsize size = CheckedLength(bytes.size());
  jbyteArray array = Checked(Env()->NewByteArray(size));
  Env()->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(bytes.data()));
  return array;
}

jobjectArray NewMessage(jsize length) {
  return Checked(Env()->NewObjectArray(length, object_class, nullptr));
}

jobject NewBuffer(const Bytes& bytes) {
  JNIEnv* env = Env();
  jobject writable = Checked(
      env->NewDirectByteBuffer(const_cast<char*>(bytes.data()), CheckedLength(bytes.size())));
  auto* box = new Box{.content = bytes};
  jobject buffer = Checked(
      env->CallStaticObjectMethod(native_class, adopt, writable, reinterpret_cast<jlong>(box)));
  env->DeleteLocalRef(writable);
  return buffer;
}

jobjectArray CallBack(jobject callback, jobjectArray message) {
  return static_cast<jobjectArray>(
      Checked(Env()->CallStaticObjectMethod(native_class, call_back, callback, message)));
}

extern "C" JNIEXPORT jint JNI_OnLoad(JavaVM* loader, void*) {
  vm = loader;
  JNIEnv* env = Env();
  object_class = FindClass("java/lang/Object");
  closed_class = FindClass("java/lang/IllegalStateException");
  error_class = FindClass("sard/SardException");
  handle_class = FindClass("sard/Handle");
  native_class = FindClass("sard/Native");
  new_handle = env->GetMethodID(handle_class, "<init>", "(J)V");
  handle_address = env->GetFieldID(handle_class, "address", "J");
  const auto find = [&](const char* name, const char* signature) {
    return env->GetStaticMethodID(native_class, name, signature);
  };
  adopt = find("adopt", "(Ljava/nio/ByteBuffer;J)Ljava/nio/ByteBuffer;");
  call_back = find("callBack", "(Lsard/Native$Callback;[Ljava/lang/Object;)[Ljava/lang/Object;");
  new_error = find("newError", "(I[B)Lsard/SardException;");
  is_interrupted = find("isInterrupted", "()Z");
  describe_error = find("describeError", "(Lsard/SardException;)[Ljava/lang/Object;");
  const JNINativeMethod methods[] = {
      Method("invoke", "([Ljava/lang/Object;)[Ljava/lang/Object;", Invoke),
      Method("empty", "(J)V", Empty),
      Method("free", "(J)V", Free),
  };
  return env->RegisterNatives(native_class, methods, std::size(methods)) == JNI_OK ? JNI_VERSION_10
                                                                                   : JNI_ERR;
}

}  // namespace sard::java
