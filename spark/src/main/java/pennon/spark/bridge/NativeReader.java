package pennon.spark.bridge;

import java.util.List;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Reads one task's rows in Rust. */
public final class NativeReader implements AutoCloseable {
  private record ScanTask(ScanQuery query, List<RowRange> ranges) {}

  private final StructType schema;
  private final NativeHandle handle;

  public NativeReader(ScanQuery query, List<RowRange> ranges) {
    schema = query.struct();
    handle =
        new NativeHandle(
            () -> open(Native.encode(new ScanTask(query, ranges))), NativeReader::free);
  }

  /** The next batch, valid until the next call or close; null at the end. */
  public ColumnarBatch nextBatch() {
    long array = handle.apply(NativeReader::next);
    return array == 0 ? null : ArrowVector.batch(schema, array);
  }

  /** From storage, so far. */
  public long totalBytesRead() {
    return handle.apply(NativeReader::bytesRead);
  }

  @Override
  public void close() {
    handle.close();
  }

  private static native long open(String task);

  private static native long next(long handle);

  private static native long bytesRead(long handle);

  private static native void free(long handle);
}
