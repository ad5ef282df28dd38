package pennon.spark;

import java.lang.ref.Cleaner;

/** Owns a reader, writer or blob fetcher in Rust. Using it after closing is an error, no crash. */
final class Worker implements AutoCloseable {
  private static final Cleaner CLEANER = Cleaner.create();

  /** What a worker has read from storage so far. */
  record Reads(long reads, long bytes) {}

  private final long handle;
  private final Cleaner.Cleanable release;
  private boolean closed;

  Worker(String kind, Object request) {
    Native.load();
    long opened = Native.open(kind, Native.encode(request));
    handle = opened;
    release = CLEANER.register(this, () -> Native.close(opened));
  }

  /** The address of the next array, valid until the next call or close; 0 at the end. */
  synchronized long pull(Object request) {
    return Native.pull(handle(), Native.encode(request));
  }

  /** Lends an array, which is copied before this returns. */
  synchronized void push(long array) {
    Native.push(handle(), array);
  }

  synchronized <T> T ask(String operation, Object request, Class<T> reply) {
    return Native.decode(Native.ask(handle(), operation, Native.encode(request)), reply);
  }

  Reads reads() {
    return ask("reads", null, Reads.class);
  }

  private long handle() {
    if (closed) {
      throw new IllegalStateException("used after its task ended");
    }
    return handle;
  }

  @Override
  public synchronized void close() {
    closed = true;
    release.clean();
  }
}
