package pennon.spark.bridge;

import java.lang.ref.Cleaner;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import java.util.function.LongSupplier;

/** Owns an object in Rust. Using it after closing is an error, no crash. */
final class NativeHandle {
  private static final Cleaner CLEANER = Cleaner.create();

  private final long address;
  private final Cleaner.Cleanable release;
  private boolean closed;

  NativeHandle(LongSupplier open, LongConsumer free) {
    Native.load();
    long opened = open.getAsLong();
    address = opened;
    release = CLEANER.register(this, () -> free.accept(opened));
  }

  /** Makes a call with the object's address. Calls take turns. */
  synchronized <T> T apply(LongFunction<T> call) {
    if (closed) {
      throw new IllegalStateException("used after its task ended");
    }
    return call.apply(address);
  }

  void run(LongConsumer call) {
    apply(
        opened -> {
          call.accept(opened);
          return null;
        });
  }

  synchronized void close() {
    closed = true;
    release.clean();
  }
}
