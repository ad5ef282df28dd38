package pennon.spark.blob;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.execution.metric.SQLMetrics;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;
import scala.reflect.ClassTag;

/** The step of a plan that adds blobs' bytes to its rows. Public for Spark, which copies it. */
public final class FetchBlobsExec extends SparkPlan implements CaseClass {
  private static final long serialVersionUID = 1L;

  private final Seq<Alias> calls;
  private final int batchRows;
  private final SparkPlan child;
  private Map<String, SQLMetric> metrics;

  /** Each of {@code calls} names a {@link BlobCall}. */
  public FetchBlobsExec(Seq<Alias> calls, int batchRows, SparkPlan child) {
    this.calls = calls;
    this.batchRows = batchRows;
    this.child = child;
  }

  @Override
  public Seq<Attribute> output() {
    List<Attribute> columns = ScalaCollections.list(child.output());
    ScalaCollections.list(calls).forEach(call -> columns.add(call.toAttribute()));
    return ScalaCollections.seq(columns);
  }

  @Override
  public Partitioning outputPartitioning() {
    return child.outputPartitioning();
  }

  @Override
  public Seq<SortOrder> outputOrdering() {
    return child.outputOrdering();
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
    return ScalaCollections.map(metrics);
  }

  @Override
  public RDD<InternalRow> doExecute() {
    List<BlobCall> blobs =
        ScalaCollections.list(calls).stream().map(call -> (BlobCall) call.child()).toList();
    var fetch =
        new FetchedRows.Plan(
            child.output(),
            ScalaCollections.seq(blobs.stream().map(BlobCall::child).toList()),
            Objects.requireNonNullElse(blobs.get(0).sources(), List.of()),
            batchRows,
            longMetric("blobs"),
            longMetric("reads"),
            longMetric("bytesRead"));
    return child.execute().mapPartitionsWithEvaluator(fetch, ClassTag.apply(InternalRow.class));
  }

  @Override
  public Seq<SparkPlan> children() {
    return ScalaCollections.seq(List.of(child));
  }

  @Override
  public SparkPlan withNewChildrenInternal(IndexedSeq<SparkPlan> children) {
    return new FetchBlobsExec(calls, batchRows, children.head());
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(calls, batchRows, child);
  }

  @Override
  public boolean equals(Object other) {
    return hasSameArguments(other);
  }

  @Override
  public int hashCode() {
    return constructorArguments().hashCode();
  }
}
