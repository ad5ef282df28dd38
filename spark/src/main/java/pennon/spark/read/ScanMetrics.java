package pennon.spark.read;

import org.apache.spark.sql.connector.metric.CustomSumMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;

/** The figures that scans show in Spark's plans. Spark makes these classes by name. */
public final class ScanMetrics {
  private ScanMetrics() {}

  private record Value(String name, long value) implements CustomTaskMetric {}

  abstract static class Sum extends CustomSumMetric {
    CustomTaskMetric of(long value) {
      return new Value(name(), value);
    }
  }

  /** Spark also counts a metric of this name as the task's input. */
  public static final class BytesRead extends Sum {
    @Override
    public String name() {
      return "bytesRead";
    }

    @Override
    public String description() {
      return "bytes read from storage";
    }
  }

  /** Fragments left after pruning. */
  public static final class Fragments extends Sum {
    @Override
    public String name() {
      return "fragments";
    }

    @Override
    public String description() {
      return "fragments to read";
    }
  }
}
