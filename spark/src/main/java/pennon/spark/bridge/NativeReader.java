package pennon.spark.bridge;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Reads one task's rows in Rust. */
public final class NativeReader implements AutoCloseable {
  /**
   * For a stream, the version to read in place of the query's, and the ids of the query's columns.
   */
  public record OtherVersion(Snapshot snapshot, Map<String, Integer> ids) implements Serializable {}

  private record ScanTask(ScanQuery query, OtherVersion appended, List<RowRange> ranges) {}

  private final StructType schema;
  private final NativeHandle handle;

  public NativeReader(ScanQuery query, OtherVersion appended, List<RowRange> ranges) {
    schema = query.struct();
    handle =
        new NativeHandle(
            () -> open(Native.encode(new ScanTask(query, appended, ranges))), NativeReader::free);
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
