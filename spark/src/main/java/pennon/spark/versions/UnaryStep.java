package pennon.spark.versions;

import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.execution.SparkPlan;
import scala.collection.immutable.Seq;

/** A step of a physical plan that adds columns to the rows of one other. */
public abstract class UnaryStep extends SparkPlan
    implements CaseClass, Scala212.Plan<SparkPlan>, Scala212.Ordered {
  private static final long serialVersionUID = 1L;

  protected final SparkPlan child;

  protected UnaryStep(SparkPlan child) {
    this.child = child;
  }

  protected abstract List<Attribute> added();

  protected abstract SparkPlan withChild(SparkPlan child);

  @Override
  public Seq<Attribute> output() {
    List<Attribute> columns = Trees.output(child);
    columns.addAll(added());
    return Scala.seq(columns);
  }

  @Override
  public Partitioning outputPartitioning() {
    return child.outputPartitioning();
  }

  @Override
  public Seq<SortOrder> outputOrdering() {
    return Scala.seq(Members.<SortOrder>items(child, "outputOrdering"));
  }

  @Override
  public Seq<SparkPlan> children() {
    return Scala.seq(List.of(child));
  }

  @Override
  public SparkPlan withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<SparkPlan> children) {
    return withChild(Scala.<SparkPlan>list(children).get(0));
  }

  /** For Scala 2.12. */
  public TreeNode<?> withNewChildrenInternal(scala.collection.IndexedSeq<SparkPlan> children) {
    return withChild(Scala.<SparkPlan>list(children).get(0));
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
