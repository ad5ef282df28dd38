package pennon.spark.read;

import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import pennon.spark.PennonException;
import pennon.spark.bridge.NativeReader;
import pennon.spark.bridge.RowRange;
import pennon.spark.bridge.ScanQuery;

/** One task's part of a scan. */
final class LanceReader implements PartitionReader<ColumnarBatch> {
  record Factory(ScanQuery query) implements PartitionReaderFactory {
    @Override
    public boolean supportColumnarReads(InputPartition task) {
      return true;
    }

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition task) {
      return new LanceReader(query, (Task) task);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition task) {
      throw PennonException.unsupported("Pennon reads only columnar batches");
    }
  }

  /** {@code appended} is null but in a stream. */
  record Task(NativeReader.OtherVersion appended, List<RowRange> ranges)
      implements InputPartition {}

  private final NativeReader reader;
  private ColumnarBatch batch;
  private long bytesRead;

  private LanceReader(ScanQuery query, Task task) {
    reader = new NativeReader(query, task.appended(), task.ranges());
  }

  @Override
  public boolean next() {
    batch = reader.nextBatch();
    bytesRead = reader.totalBytesRead();
    return batch != null;
  }

  @Override
  public ColumnarBatch get() {
    return batch;
  }

  @Override
  public CustomTaskMetric[] currentMetricsValues() {
    return new CustomTaskMetric[] {new ScanMetrics.BytesRead().of(bytesRead)};
  }

  @Override
  public void close() {
    reader.close();
  }
}
