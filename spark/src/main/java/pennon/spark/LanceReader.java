package pennon.spark;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** One task's part of a scan. */
final class LanceReader implements PartitionReader<ColumnarBatch> {
  /** What every task of a scan reads. With {@code count}, each gives one row: its count. */
  record Query(
      Snapshot snapshot, String schema, String filter, Integer limit, boolean count, int batchSize)
      implements PartitionReaderFactory {
    StructType struct() {
      return (StructType) DataType.fromJson(schema);
    }

    @Override
    public boolean supportColumnarReads(InputPartition task) {
      return true;
    }

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition task) {
      return new LanceReader(this, (Task) task);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition task) {
      throw PennonException.unsupported("Pennon reads only columnar batches");
    }
  }

  /** A range of the physical rows of a fragment. */
  record Rows(long fragment, long start, long end) implements Serializable {}

  record Task(List<Rows> ranges) implements InputPartition {}

  private final StructType schema;
  private final Worker worker;
  private ColumnarBatch batch;
  private long bytesRead;

  private LanceReader(Query query, Task task) {
    schema = query.struct();
    worker = new Worker("reader", Map.of("query", query, "ranges", task.ranges()));
  }

  @Override
  public boolean next() {
    long array = worker.pull(null);
    bytesRead = worker.reads().bytes();
    batch = array == 0 ? null : ArrowVector.batch(schema, array);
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
    worker.close();
  }
}
