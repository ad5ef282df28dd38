package pennon.spark.blob;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GetArrayStructFields;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.RowLevelWrite;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.types.ArrayType;
import pennon.spark.PennonException;
import pennon.spark.bridge.Snapshot;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.Members;
import pennon.spark.versions.SparkVersions;
import pennon.spark.versions.Trees;
import pennon.spark.write.WritableTable;

/**
 * Tells the blob functions and the writes which tables the query reads, since a reference holds
 * neither credentials nor rights.
 */
final class NameBlobSources extends Rule<LogicalPlan> {
  private static final int SIZE = 2;

  @Override
  public LogicalPlan apply(LogicalPlan given) {
    boolean changesRows =
        given instanceof RowLevelWrite && Trees.nodes(given).anyMatch(BlobPlans::givesBlobs);
    LogicalPlan plan = changesRows ? given.mapChildren(NameBlobSources::withTrueSizes) : given;
    if (Trees.nodes(plan).noneMatch(node -> writesBlobs(node) || hasPendingCalls(node))) {
      return plan;
    }
    List<Snapshot> sources = BlobPlans.sourcesOf(plan);
    return Trees.rewrite(plan, node -> name(node, sources));
  }

  /** A descriptor says 0 for a whole external file, which a change must not take for empty. */
  private static LogicalPlan withTrueSizes(LogicalPlan rows) {
    return Trees.rewrite(rows, node -> node.mapExpressions(NameBlobSources::withTrueSizes));
  }

  private static Expression withTrueSizes(Expression tree) {
    Expression expression = tree.mapChildren(NameBlobSources::withTrueSizes);
    if (expression instanceof GetArrayStructFields sizes
        && sizes.ordinal() == SIZE
        && BlobMode.isBlob(((ArrayType) sizes.child().dataType()).elementType())) {
      throw PennonException.invalid(
          "in a change of rows, ask each blob of an array for its size: exists(blobs, b -> b.size = 0)");
    }
    return expression instanceof GetStructField size
            && size.ordinal() == SIZE
            && BlobMode.isBlob(size.child().dataType())
        ? new BlobCall(size.child(), BlobCall.Part.SIZE, null)
        : expression;
  }

  private static boolean writesBlobs(LogicalPlan node) {
    return BlobPlans.targetOf(node).isPresent()
        && Trees.children(node).get(0).schema().existsRecursively(BlobMode::isBlob);
  }

  private static boolean isPending(Expression expression) {
    return expression instanceof BlobCall call && call.sources() == null;
  }

  private static boolean hasPendingCalls(LogicalPlan node) {
    return Trees.expressions(node).stream()
        .anyMatch(tree -> tree.exists(NameBlobSources::isPending));
  }

  private static LogicalPlan name(LogicalPlan node, List<Snapshot> sources) {
    if (writesBlobs(node)) {
      return nameToWrite(node, sources);
    } else if (node instanceof Command || !hasPendingCalls(node)) {
      return node;
    }
    LogicalPlan named = node.mapExpressions(expression -> name(expression, sources));
    return named instanceof Aggregate aggregate ? fetchBeforeAggregating(aggregate) : named;
  }

  private static Expression name(Expression tree, List<Snapshot> sources) {
    Expression expression = tree.mapChildren(child -> name(child, sources));
    return expression instanceof BlobCall call && isPending(call)
        ? new BlobCall(call.child(), call.part(), sources)
        : expression;
  }

  private static LogicalPlan nameToWrite(LogicalPlan node, List<Snapshot> sources) {
    WritableTable table = BlobPlans.targetOf(node).orElseThrow().copyingFrom(sources);
    String name = SparkVersions.targetName(node);
    Object target = Members.get(node, name);
    return Members.with(
        node, name, target instanceof Table ? table : Members.with(target, "table", table));
  }

  /** Moves fetches out of aggregate functions to a projection, where they can be batched. */
  private static LogicalPlan fetchBeforeAggregating(Aggregate aggregate) {
    HoistedBlobCalls fetches = new HoistedBlobCalls();
    LogicalPlan rest = aggregate.mapExpressions(e -> hoistFromFunctions(e, fetches));
    if (fetches.isEmpty()) {
      return aggregate;
    }
    List<NamedExpression> columns = new ArrayList<>(Trees.output(aggregate.child()));
    columns.addAll(fetches.aliases());
    return rest.mapChildren(child -> Trees.project(columns, child));
  }

  private static Expression hoistFromFunctions(Expression expression, HoistedBlobCalls fetches) {
    if (expression instanceof AggregateExpression function) {
      return function.filter().isEmpty() ? fetches.hoist(function) : function;
    }
    return expression.mapChildren(child -> hoistFromFunctions(child, fetches));
  }
}
