package pennon.spark.bridge;

/** Writes one task's fragments in Rust. Closing it before it finishes removes their files. */
public final class NativeWriter implements AutoCloseable {
  private final NativeHandle handle;

  public NativeWriter(WriteJob job) {
    handle = new NativeHandle(() -> open(Native.encode(job)), NativeWriter::free);
  }

  /** The rows are copied before this returns. They must be of the job's input type. */
  public void writeBatch(ArrowBuilder rows) {
    handle.run(writer -> write(writer, rows.export()));
  }

  /** What was written, as JSON for the driver's commit. */
  public String finishFiles() {
    return handle.apply(NativeWriter::finish);
  }

  @Override
  public void close() {
    handle.close();
  }

  private static native long open(String job);

  private static native void write(long handle, long array);

  private static native String finish(long handle);

  private static native void free(long handle);
}
