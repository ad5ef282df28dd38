package pennon.spark.blob;

import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.util.TaskCompletionListener;
import pennon.spark.bridge.NativeBlobFetcher;
import pennon.spark.bridge.Snapshot;

/** Turns references into bytes, for as long as the task that made it runs. */
final class BlobFetcher {
  /** A reference, and the blob's size unless it is a whole external file. */
  record Blob(String reference, Long size) {
    private static final short EXTERNAL = 3;

    /** The reference is the last field, of a descriptor in a plan and of a lazy blob alike. */
    static Blob of(InternalRow descriptor) {
      int last = descriptor.numFields() - 1;
      long size = descriptor.getLong(2);
      return new Blob(
          descriptor.isNullAt(last) ? "" : descriptor.getUTF8String(last).toString(),
          descriptor.getShort(0) == EXTERNAL && size == 0 ? null : size);
    }
  }

  private final NativeBlobFetcher fetcher;

  BlobFetcher(List<Snapshot> sources) {
    fetcher = new NativeBlobFetcher(sources);
    TaskContext task = TaskContext.get();
    if (task != null) {
      task.addTaskCompletionListener((TaskCompletionListener) context -> fetcher.close());
    }
  }

  /** The bytes of each blob, valid until the next fetch. */
  ColumnVector fetch(List<Blob> blobs) {
    List<String> references = blobs.stream().map(Blob::reference).toList();
    return fetcher.bytesOf(references);
  }

  long size(Blob blob) {
    return blob.size() != null ? blob.size() : fetcher.sizeOf(blob.reference());
  }

  NativeBlobFetcher.StorageReads reads() {
    return fetcher.storageReads();
  }
}
