package pennon.spark.blob;

import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GetArrayStructFields;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.RowLevelWrite;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.ArrayType;
import pennon.spark.PennonException;
import pennon.spark.bridge.Snapshot;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.BlobMode;
import pennon.spark.write.WritableTable;

/**
 * Tells the blob functions and the writes which tables the query reads, since a reference holds
 * neither credentials nor rights.
 */
final class NameBlobSources extends Rule<LogicalPlan> {
  private static final int SIZE = 2;

  @Override
  public LogicalPlan apply(LogicalPlan given) {
    boolean deletes =
        given instanceof RowLevelWrite && BlobPlans.nodes(given).anyMatch(BlobPlans::givesBlobs);
    LogicalPlan plan = deletes ? given.mapChildren(NameBlobSources::withTrueSizes) : given;
    if (BlobPlans.nodes(plan).noneMatch(node -> writesBlobs(node) || hasPendingCalls(node))) {
      return plan;
    }
    List<Snapshot> sources =
        BlobPlans.nodes(plan)
            .flatMap(node -> BlobPlans.tableOf(node).stream())
            .filter(LanceTable::hasBlobs)
            .map(LanceTable::snapshot)
            .distinct()
            .toList();
    return BlobPlans.rewrite(plan, node -> name(node, sources));
  }

  /** A descriptor says 0 for a whole external file, which a DELETE must not take for empty. */
  private static LogicalPlan withTrueSizes(LogicalPlan rows) {
    return BlobPlans.rewrite(rows, node -> node.mapExpressions(NameBlobSources::withTrueSizes));
  }

  private static Expression withTrueSizes(Expression tree) {
    Expression expression = tree.mapChildren(NameBlobSources::withTrueSizes);
    if (expression instanceof GetArrayStructFields sizes
        && sizes.ordinal() == SIZE
        && BlobMode.isBlob(((ArrayType) sizes.child().dataType()).elementType())) {
      throw PennonException.invalid(
          "in a DELETE, ask each blob of an array for its size: exists(blobs, b -> b.size = 0)");
    }
    return expression instanceof GetStructField size
            && size.ordinal() == SIZE
            && BlobMode.isBlob(size.child().dataType())
        ? new BlobCall(size.child(), BlobCall.Part.SIZE, null)
        : expression;
  }

  private static boolean writesBlobs(LogicalPlan node) {
    return BlobPlans.writesToLance(node)
        && ((V2WriteCommand) node).query().schema().existsRecursively(BlobMode::isBlob);
  }

  private static boolean isPending(Expression expression) {
    return expression instanceof BlobCall call && call.sources() == null;
  }

  private static boolean hasPendingCalls(LogicalPlan node) {
    return node.expressions().exists(tree -> tree.exists(NameBlobSources::isPending));
  }

  private static LogicalPlan name(LogicalPlan node, List<Snapshot> sources) {
    if (writesBlobs(node)) {
      return nameToWrite((V2WriteCommand) node, sources);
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

  private static LogicalPlan nameToWrite(V2WriteCommand write, List<Snapshot> sources) {
    var relation = (DataSourceV2Relation) write.table();
    return (LogicalPlan)
        write.withNewTable(
            relation.copy(
                ((WritableTable) relation.table()).copyingFrom(sources),
                relation.output(),
                relation.catalog(),
                relation.identifier(),
                relation.options(),
                relation.timeTravelSpec()));
  }

  /** Moves fetches out of aggregate functions to a projection, where they can be batched. */
  private static LogicalPlan fetchBeforeAggregating(Aggregate aggregate) {
    HoistedBlobCalls fetches = new HoistedBlobCalls();
    LogicalPlan rest = aggregate.mapExpressions(e -> hoistFromFunctions(e, fetches));
    if (fetches.isEmpty()) {
      return aggregate;
    }
    List<NamedExpression> columns = ScalaCollections.list(aggregate.child().output());
    columns.addAll(fetches.aliases());
    return rest.mapChildren(child -> new Project(ScalaCollections.seq(columns), child));
  }

  private static Expression hoistFromFunctions(Expression expression, HoistedBlobCalls fetches) {
    if (expression instanceof AggregateExpression function) {
      return function.filter().isEmpty() ? fetches.hoist(function) : function;
    }
    return expression.mapChildren(child -> hoistFromFunctions(child, fetches));
  }
}
