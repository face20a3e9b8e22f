package sard;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;

/** The one door to the native library. The glue in jni/ calls the private methods. */
final class Native {
  /** Java code that native code calls. */
  interface Callback {
    boolean call(Decoder arguments);
  }

  private static final Cleaner CLEANER = Cleaner.create();
  private static final long BYTES_BETWEEN_COLLECTIONS = 1L << 30;
  private static final AtomicLong ADOPTED = new AtomicLong();

  static {
    load("libsard_re2.so"); // The loader then finds it by the name that is recorded inside it.
    load("libsard_jni.so");
  }

  private Native() {}

  private static void load(String name) {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    try (InputStream library = Native.class.getResourceAsStream(platform + "/" + name)) {
      if (library == null) {
        throw new UnsatisfiedLinkError(
            "this sard jar has no native library for " + platform + ". Build it on this platform.");
      }
      Path folder = Files.createTempDirectory("sard").toAbsolutePath();
      Path file = folder.resolve(name);
      try {
        Files.copy(library, file);
        System.load(file.toString());
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(
          "sard cannot unpack its native library. Set java.io.tmpdir to a writable folder.", e);
    }
  }

  /** Runs the operation that the glue has registered under this name. */
  static Decoder call(String operation, Object... arguments) {
    return new Decoder(invoke(Encoder.encode(operation, arguments)));
  }

  /** Frees the native box at this address once its owner is unreachable. */
  static void freeWith(Object owner, long address) {
    CLEANER.register(owner, () -> free(address));
  }

  static native void empty(long address);

  private static native void free(long address);

  private static native Object[] invoke(Object[] message);

  private static ByteBuffer adopt(ByteBuffer weights, long address) {
    freeWith(weights, address); // Every view of a direct buffer keeps it reachable.
    // The collector cannot see native weights, so it needs a prompt, as for the JDK's own buffers.
    if (ADOPTED.addAndGet(weights.capacity()) > BYTES_BETWEEN_COLLECTIONS) {
      ADOPTED.set(0);
      System.gc();
    }
    return weights.asReadOnlyBuffer();
  }

  private static Object[] callBack(Callback callback, Object[] message) {
    return Encoder.encode(callback.call(new Decoder(message)));
  }

  private static boolean isInterrupted() {
    return Thread.currentThread().isInterrupted();
  }

  private static SardException newError(int kind, byte[] message) {
    return new SardException(SardException.Kind.values()[kind], Utf8.decode(message));
  }

  private static Object[] describeError(SardException error) {
    return Encoder.encode(error.kind(), error.getMessage());
  }
}
