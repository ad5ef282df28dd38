package pennon.spark.read;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;
import org.apache.spark.sql.connector.read.Batch;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.SupportsReportStatistics;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;
import pennon.spark.bridge.FragmentSize;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.RowRange;
import pennon.spark.bridge.ScanQuery;

/**
 * A planned read: the fragments that statistics leave, their size, and their share-out to tasks.
 */
final class LanceScan implements Scan, Batch, SupportsReportStatistics {
  private record Size(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {}

  /** Tasks are cut at multiples of this many rows, so that few chunks are decoded twice. */
  private static final long GRAIN = 1024;

  private final ScanQuery query;
  private final String shownFilters;
  private final boolean materializing;
  private List<FragmentSize> fragments;

  LanceScan(ScanQuery query, String shownFilters, boolean materializing) {
    this.query = query;
    this.shownFilters = shownFilters;
    this.materializing = materializing;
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
        + ", PushedFilters: ["
        + shownFilters
        + "]"
        + (query.limit() == null ? "" : ", PushedLimit: " + query.limit())
        + (query.count() ? ", PushedAggregation: [COUNT(*)]" : "")
        + ", ReadSchema: "
        + readSchema().catalogString();
  }

  /** Errs on the large side, as a table that is wrongly thought small gets broadcast. */
  @Override
  public Statistics estimateStatistics() {
    StructType schema = readSchema();
    long rows = query.count() ? 1 : fragments().stream().mapToLong(FragmentSize::rows).sum();
    long bytes = rows * (8 + schema.defaultSize());
    if (Arrays.stream(schema.fields()).anyMatch(f -> !UnsafeRow.isMutable(f.dataType()))) {
      bytes = Math.max(bytes, fragments().stream().mapToLong(FragmentSize::bytes).sum());
    }
    boolean unknown = materializing && BlobMode.MATERIALIZE.isWithin(schema);
    return new Size(unknown ? OptionalLong.empty() : OptionalLong.of(bytes), OptionalLong.of(rows));
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public InputPartition[] planInputPartitions() {
    boolean fromMetadata = query.count() && query.filter() == null;
    List<List<RowRange>> tasks = share(fromMetadata ? Long.MAX_VALUE : bytesPerTask());
    if (tasks.isEmpty() && query.count()) {
      // The sum of no counts would be null.
      tasks.add(List.of());
    }
    return tasks.stream().map(LanceReader.Task::new).toArray(InputPartition[]::new);
  }

  /** Even shares, in whole rounds of the cluster's cores, under Spark's settings for files. */
  private long bytesPerTask() {
    SQLConf conf = SQLConf.get();
    long cores = Math.max(1, SparkSession.active().sparkContext().defaultParallelism());
    long total = fragments().stream().mapToLong(LanceScan::cost).sum();
    long largest = Math.max(1, conf.filesMaxPartitionBytes());
    long tasks = cores * (1 + total / cores / largest);
    return Math.max(1 + total / tasks, Math.min(conf.filesOpenCostInBytes(), largest));
  }

  /** The bytes of a fragment, which old manifests leave out, and a charge for opening it. */
  private static long cost(FragmentSize fragment) {
    return Math.max(fragment.bytes(), 8 * fragment.physicalRows()) + (64 << 10);
  }

  /** Fills one task after another, in table order, splitting a fragment where a task is full. */
  private List<List<RowRange>> share(long bytesPerTask) {
    List<List<RowRange>> tasks = new ArrayList<>();
    double room = 0;
    for (FragmentSize fragment : fragments()) {
      double perRow = (double) cost(fragment) / fragment.physicalRows();
      long grain = fragment.physicalRows() > 16 * GRAIN ? GRAIN : 1;
      for (long start = 0; start < fragment.physicalRows(); ) {
        if (room <= 0) {
          tasks.add(new ArrayList<>());
          room = bytesPerTask;
        }
        double fitting = Math.ceil(room / perRow / grain) * grain;
        long rows = (long) Math.min(fitting, fragment.physicalRows() - start);
        tasks.get(tasks.size() - 1).add(new RowRange(fragment.id(), start, start + rows));
        room -= rows * perRow;
        start += rows;
      }
    }
    return tasks;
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
  public CustomTaskMetric[] reportDriverMetrics() {
    return new CustomTaskMetric[] {new ScanMetrics.Fragments().of(fragments().size())};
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
