package pennon.spark.bridge;

import java.util.List;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.vectorized.ColumnVector;

/** Follows references to blobs in Rust. */
public final class NativeBlobFetcher implements AutoCloseable {
  /** What has been read from storage so far. */
  public record StorageReads(long reads, long bytes) {}

  private final NativeHandle handle;

  /** {@code sources} are the tables that the query reads, whose credentials it may use. */
  public NativeBlobFetcher(List<Snapshot> sources) {
    handle = new NativeHandle(() -> open(Native.encode(sources)), NativeBlobFetcher::free);
  }

  /** The bytes of each blob, valid until the next such call or close. */
  public ColumnVector bytesOf(List<String> references) {
    long array = handle.apply(fetcher -> fetch(fetcher, Native.encode(references)));
    return new ArrowVector(DataTypes.BinaryType, array);
  }

  public long sizeOf(String reference) {
    return handle.apply(fetcher -> size(fetcher, reference));
  }

  public StorageReads storageReads() {
    return Native.decode(handle.apply(NativeBlobFetcher::reads), StorageReads.class);
  }

  @Override
  public void close() {
    handle.close();
  }

  private static native long open(String sources);

  private static native long fetch(long handle, String references);

  private static native long size(long handle, String reference);

  private static native String reads(long handle);

  private static native void free(long handle);
}
