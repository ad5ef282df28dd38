package pennon.spark.blob;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.execution.metric.SQLMetrics;
import pennon.spark.versions.Scala;
import pennon.spark.versions.Trees;
import pennon.spark.versions.UnaryStep;

/** The step of a plan that adds blobs' bytes to its rows. Public for Spark, which copies it. */
public final class FetchBlobsExec extends UnaryStep {
  private static final long serialVersionUID = 1L;

  private final scala.collection.Seq<Alias> calls;
  private final int batchRows;

  private Map<String, SQLMetric> metrics;

  /** Each of {@code calls} names a {@link BlobCall}. */
  public FetchBlobsExec(scala.collection.Seq<Alias> calls, int batchRows, SparkPlan child) {
    super(child);
    this.calls = calls;
    this.batchRows = batchRows;
  }

  @Override
  protected List<Attribute> added() {
    return Scala.<Alias>list(calls).stream().map(Alias::toAttribute).toList();
  }

  @Override
  public synchronized scala.collection.immutable.Map<String, SQLMetric> metrics() {
    if (metrics == null) {
      SparkContext context = sparkContext();
      metrics =
          Map.of(
              "blobs", SQLMetrics.createMetric(context, "blobs fetched"),
              "reads", SQLMetrics.createMetric(context, "reads from storage"),
              "bytesRead", SQLMetrics.createSizeMetric(context, "bytes read from storage", 0));
    }
    return Scala.map(metrics);
  }

  @Override
  public RDD<InternalRow> doExecute() {
    List<BlobCall> blobs =
        Scala.<Alias>list(calls).stream().map(call -> (BlobCall) call.child()).toList();
    var fetch =
        new FetchedRows.Plan(
            Trees.output(child),
            blobs.stream().map(BlobCall::child).toList(),
            Objects.requireNonNullElse(blobs.get(0).sources(), List.of()),
            batchRows,
            longMetric("blobs"),
            longMetric("reads"),
            longMetric("bytesRead"));
    return child
        .execute()
        .mapPartitions(fetch, true, scala.reflect.ClassTag$.MODULE$.apply(InternalRow.class));
  }

  @Override
  protected SparkPlan withChild(SparkPlan other) {
    return new FetchBlobsExec(calls, batchRows, other);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(calls, batchRows, child);
  }
}
