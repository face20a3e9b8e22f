package sard;

import java.lang.ref.Reference;

/** Owns a native object. A call that is using it keeps it alive, even past {@link #close}. */
final class Handle implements AutoCloseable {
  private final long address;

  private Handle(long address) {
    this.address = address;
    Native.freeWith(this, address);
  }

  @Override
  public void close() {
    Native.empty(address);
    Reference.reachabilityFence(this);
  }
}
