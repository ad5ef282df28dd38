package pennon.spark.versions;

import java.io.Serializable;
import java.util.List;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import org.apache.spark.sql.execution.command.RunnableCommand;
import org.apache.spark.sql.types.StructType;
import scala.collection.immutable.Seq;

/**
 * A statement that runs on the driver. Spark finds no plan or expression within, and so never
 * copies it.
 */
public abstract class DriverCommand extends LogicalPlan
    implements RunnableCommand, CaseClass, Scala212.Command, Serializable {
  private static final long serialVersionUID = 1L;

  private final Seq<Attribute> output;

  protected DriverCommand(StructType columns) {
    output = Scala.seq(Trees.attributes(columns));
  }

  protected abstract List<Row> execute(SparkSession session);

  @Override
  public Seq<Row> run(SparkSession session) {
    return Scala.seq(execute(session));
  }

  @Override
  public Seq<Attribute> output() {
    return output;
  }

  @Override
  public AttributeSet producedAttributes() {
    return outputSet();
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of();
  }

  @Override
  public Seq<LogicalPlan> children() {
    return Scala.seq(List.of());
  }

  @Override
  public LogicalPlan withNewChildrenInternal(
      scala.collection.immutable.IndexedSeq<LogicalPlan> children) {
    return this;
  }

  /** For Scala 2.12. */
  public TreeNode<?> withNewChildrenInternal(scala.collection.IndexedSeq<LogicalPlan> children) {
    return this;
  }

  @Override
  public Seq<scala.Enumeration.Value> nodePatterns() {
    return Scala.seq(List.of(TreePattern.COMMAND()));
  }

  /** Only Scala's constructors call it. */
  @Override
  public void org$apache$spark$sql$catalyst$plans$logical$Command$_setter_$nodePatterns_$eq(
      Seq<scala.Enumeration.Value> patterns) {}

  @Override
  public boolean equals(Object other) {
    return this == other;
  }

  @Override
  public int hashCode() {
    return System.identityHashCode(this);
  }
}
