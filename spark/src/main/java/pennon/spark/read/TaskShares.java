package pennon.spark.read;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.internal.SQLConf;
import pennon.spark.bridge.FragmentSize;
import pennon.spark.bridge.RowRange;

/** Shares fragments out to tasks. */
final class TaskShares {
  /** Tasks are cut at multiples of this many rows, so that few chunks are decoded twice. */
  private static final long GRAIN = 1024;

  private TaskShares() {}

  /** Even shares, in whole rounds of the cluster's cores, under Spark's settings for files. */
  static long bytesPerTask(List<FragmentSize> fragments) {
    SQLConf conf = SQLConf.get();
    long cores = Math.max(1, SparkSession.active().sparkContext().defaultParallelism());
    long total = fragments.stream().mapToLong(TaskShares::cost).sum();
    long largest = Math.max(1, conf.filesMaxPartitionBytes());
    long tasks = cores * (1 + total / cores / largest);
    return Math.max(1 + total / tasks, Math.min(conf.filesOpenCostInBytes(), largest));
  }

  /** The bytes of a fragment, which old manifests leave out, and a charge for opening it. */
  private static long cost(FragmentSize fragment) {
    return Math.max(fragment.bytes(), 8 * fragment.physicalRows()) + (64 << 10);
  }

  /** Fills one task after another, in table order, splitting a fragment where a task is full. */
  static List<List<RowRange>> share(List<FragmentSize> fragments, long bytesPerTask) {
    List<List<RowRange>> tasks = new ArrayList<>();
    double room = 0;
    for (FragmentSize fragment : fragments) {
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
}
