package pennon.spark.read;

import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.FragmentSize;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.ScanQuery;
import pennon.spark.bridge.Snapshot;

/**
 * A planned read: the fragments that statistics leave, their size, and their share-out to tasks.
 */
public final class LanceScan implements Scan, Batch, SupportsReportStatistics {
  private record Size(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {}

  private final ScanQuery query;
  private final Snapshot.Description table;
  private final CaseInsensitiveStringMap options;
  private final String shownPushes;
  private final boolean materializing;
  private List<FragmentSize> fragments;

  LanceScan(
      ScanQuery query,
      Snapshot.Description table,
      CaseInsensitiveStringMap options,
      String shownPushes,
      boolean materializing) {
    this.query = query;
    this.table = table;
    this.options = options;
    this.shownPushes = shownPushes;
    this.materializing = materializing;
  }

  public Snapshot.Description table() {
    return table;
  }

  private boolean aggregates() {
    return !query.aggregates().isEmpty();
  }

  private synchronized List<FragmentSize> fragments() {
    if (fragments == null) {
      fragments = Native.call(new Request.PlanScan(query));
    }
    return fragments;
  }

  @Override
  public StructType readSchema() {
    return query.struct();
  }

  @Override
  public String description() {
    return "Pennon Version: "
        + query.snapshot().version()
        + ", "
        + shownPushes
        + ", ReadSchema: "
        + readSchema().catalogString();
  }

  /** Errs on the large side, as a table that is wrongly thought small gets broadcast. */
  @Override
  public Statistics estimateStatistics() {
    StructType schema = readSchema();
    long rows = aggregates() ? 1 : fragments().stream().mapToLong(FragmentSize::rows).sum();
    long bytes = rows * (8 + schema.defaultSize());
    if (!aggregates()
        && Arrays.stream(schema.fields()).anyMatch(f -> !UnsafeRow.isMutable(f.dataType()))) {
      bytes = Math.max(bytes, fragments().stream().mapToLong(FragmentSize::bytes).sum());
    }
    boolean unknown = materializing && BlobMode.MATERIALIZE.isWithin(schema);
    return new Size(unknown ? OptionalLong.empty() : OptionalLong.of(bytes), OptionalLong.of(rows));
  }

  @Override
  public Batch toBatch() {
    TableOptions.checkBatch(options);
    return this;
  }

  @Override
  public InputPartition[] planInputPartitions() {
    boolean fromMetadata =
        query.filter() == null
            && query.aggregates().equals(List.of(new ScanQuery.Aggregate.CountRows()));
    var tasks =
        TaskShares.share(
            fragments(), fromMetadata ? Long.MAX_VALUE : TaskShares.bytesPerTask(fragments()));
    if (tasks.isEmpty() && aggregates()) {
      // The sum of no counts would be null.
      tasks.add(List.of());
    }
    return tasks.stream()
        .map(ranges -> new LanceReader.Task(null, ranges))
        .toArray(InputPartition[]::new);
  }

  @Override
  public MicroBatchStream toMicroBatchStream(String checkpoint) {
    return new AppendStream(query, table.ids(), options);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new LanceReader.Factory(query);
  }

  @Override
  public ColumnarSupportMode columnarSupportMode() {
    return ColumnarSupportMode.SUPPORTED;
  }

  @Override
  public CustomMetric[] supportedCustomMetrics() {
    return new CustomMetric[] {new ScanMetrics.BytesRead(), new ScanMetrics.Fragments()};
  }

  @Override
  public synchronized CustomTaskMetric[] reportDriverMetrics() {
    // A stream asks too, and may have outlived the version that it began at.
    return fragments == null
        ? new CustomTaskMetric[0]
        : new CustomTaskMetric[] {new ScanMetrics.Fragments().of(fragments.size())};
  }

  /** Equal scans let Spark reuse an exchange. */
  @Override
  public boolean equals(Object other) {
    return other instanceof LanceScan scan && query.equals(scan.query);
  }

  @Override
  public int hashCode() {
    return query.hashCode();
  }
}
