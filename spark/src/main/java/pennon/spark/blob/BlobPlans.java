package pennon.spark.blob;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.StructFieldsOperation;
import org.apache.spark.sql.catalyst.expressions.WindowFrame;
import org.apache.spark.sql.catalyst.expressions.WindowSpecDefinition;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeRows;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.write.RowLevelOperationTable;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.streaming.sources.WriteToMicroBatchDataSource;
import pennon.spark.bridge.Snapshot;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.BlobMode;
import pennon.spark.read.LanceScan;
import pennon.spark.search.SearchCall;
import pennon.spark.versions.Members;
import pennon.spark.versions.SparkVersions;
import pennon.spark.versions.Trees;
import pennon.spark.write.WritableTable;

/** What the rules for blobs ask of a logical plan. */
public final class BlobPlans {
  /** Spark has no common type for the steps that hand whole rows to a user's program. */
  private static final Pattern HANDS_OUT_ROWS =
      Pattern.compile(
          "((Python)?MapIn|FlatMap(Co)?GroupsIn|TransformWithStateIn).*|ScriptTransformation");

  private BlobPlans() {}

  /** The Lance table that a node scans or searches. */
  static Optional<Snapshot.Description> tableOf(LogicalPlan node) {
    if (node instanceof Generate rows) {
      return SearchCall.of(rows).map(SearchCall::table);
    } else if (Members.has(node, "scan") && Members.get(node, "scan") instanceof LanceScan scan) {
      return Optional.of(scan.table());
    }
    Table table = node instanceof DataSourceV2Relation relation ? relation.table() : null;
    table = table instanceof RowLevelOperationTable changing ? changing.table() : table;
    return table instanceof LanceTable lance ? Optional.of(lance.description()) : Optional.empty();
  }

  /** All the Lance tables that a plan reads. */
  public static Stream<Snapshot.Description> tablesOf(LogicalPlan plan) {
    return Trees.nodes(plan).flatMap(node -> tableOf(node).stream());
  }

  /** Those of them that have blobs. */
  public static List<Snapshot> sourcesOf(LogicalPlan plan) {
    return tablesOf(plan)
        .filter(table -> BlobMode.DESCRIPTOR.isWithin(table.struct()))
        .map(Snapshot.Description::snapshot)
        .distinct()
        .toList();
  }

  /** The Lance table to which a node writes a query's rows, at once or as one batch of a stream. */
  static Optional<WritableTable> targetOf(LogicalPlan node) {
    boolean writes = node instanceof V2WriteCommand || node instanceof WriteToMicroBatchDataSource;
    Object target = writes ? Members.get(node, SparkVersions.targetName(node)) : null;
    Object table = target instanceof DataSourceV2Relation relation ? relation.table() : target;
    return table instanceof WritableTable own ? Optional.of(own) : Optional.empty();
  }

  static boolean handsOutRows(LogicalPlan node) {
    return HANDS_OUT_ROWS.matcher(node.nodeName()).matches();
  }

  /** Whether the value has descriptors anywhere inside. */
  static boolean holdsBlobs(Expression value) {
    return !isTypeless(value) && BlobMode.DESCRIPTOR.isWithin(value.dataType());
  }

  /** These are only parts of another expression, and throw when asked for their type. */
  static boolean isTypeless(Expression part) {
    return part instanceof WindowSpecDefinition
        || part instanceof WindowFrame
        || part instanceof StructFieldsOperation
        || part instanceof MergeRows.Instruction;
  }

  static boolean givesBlobs(LogicalPlan node) {
    return Trees.output(node).stream().anyMatch(BlobPlans::holdsBlobs);
  }

  /** The expression on these columns, in place of those that have their keys as ids. */
  public static Expression over(Map<ExprId, Attribute> columns, Expression expression) {
    return expression instanceof AttributeReference column
        ? columns.getOrDefault(column.exprId(), column)
        : expression.mapChildren(child -> over(columns, child));
  }

  /** The plan's rows as users see them. */
  static LogicalPlan revealed(LogicalPlan plan) {
    List<NamedExpression> columns = new ArrayList<>();
    for (Attribute column : Trees.output(plan)) {
      columns.add(
          holdsBlobs(column)
              ? Trees.alias(new RevealBlobUris(column), column.name(), column.metadata())
              : column);
    }
    return givesBlobs(plan) ? Trees.project(columns, plan) : plan;
  }
}
