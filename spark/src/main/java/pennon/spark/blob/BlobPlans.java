package pennon.spark.blob;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.StructFieldsOperation;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.expressions.WindowFrame;
import org.apache.spark.sql.catalyst.expressions.WindowSpecDefinition;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.write.RowLevelOperationTable;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation;
import org.apache.spark.sql.types.Metadata;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.BlobMode;
import pennon.spark.write.WritableTable;
import scala.Option;
import scala.collection.immutable.Seq;

/** What the rules for blobs ask of a logical plan, and how they walk one. */
final class BlobPlans {
  /** Spark has no common type for the steps that hand whole rows to a user's program. */
  private static final Pattern HANDS_OUT_ROWS =
      Pattern.compile("(MapIn|FlatMap(Co)?GroupsIn|TransformWithStateIn).*|ScriptTransformation");

  private BlobPlans() {}

  /** Every node, those of subqueries included. */
  static Stream<LogicalPlan> nodes(LogicalPlan plan) {
    Stream<LogicalPlan> below =
        Stream.concat(
            ScalaCollections.list(plan.children()).stream(),
            ScalaCollections.list(plan.subqueries()).stream());
    return Stream.concat(Stream.of(plan), below.flatMap(BlobPlans::nodes));
  }

  /** Changes every node, those of subqueries included, from the leaves up. */
  static LogicalPlan rewrite(LogicalPlan plan, UnaryOperator<LogicalPlan> change) {
    LogicalPlan node = plan.mapChildren(child -> rewrite(child, change));
    return change.apply(node.mapExpressions(e -> rewriteSubqueries(e, change)));
  }

  private static Expression rewriteSubqueries(Expression tree, UnaryOperator<LogicalPlan> change) {
    return tree instanceof SubqueryExpression subquery
        ? subquery.withNewPlan(rewrite(subquery.plan(), change))
        : tree.mapChildren(child -> rewriteSubqueries(child, change));
  }

  static Optional<LanceTable> tableOf(LogicalPlan node) {
    node = node instanceof DataSourceV2ScanRelation scan ? scan.relation() : node;
    Table table = node instanceof DataSourceV2Relation relation ? relation.table() : null;
    table = table instanceof RowLevelOperationTable deleting ? deleting.table() : table;
    return table instanceof LanceTable lance ? Optional.of(lance) : Optional.empty();
  }

  static boolean writesToLance(LogicalPlan node) {
    return node instanceof V2WriteCommand write
        && write.table() instanceof DataSourceV2Relation relation
        && relation.table() instanceof WritableTable;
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
        || part instanceof StructFieldsOperation;
  }

  static boolean givesBlobs(LogicalPlan node) {
    return node.output().exists(BlobPlans::holdsBlobs);
  }

  /** The expression on these columns, in place of those that have their keys as ids. */
  static Expression over(Map<ExprId, Attribute> columns, Expression expression) {
    return expression instanceof Attribute column
        ? columns.getOrDefault(column.exprId(), column)
        : expression.mapChildren(child -> over(columns, child));
  }

  static Alias alias(Expression value, String name, Metadata metadata) {
    Seq<String> none = ScalaCollections.seq(List.of());
    return new Alias(value, name, NamedExpression.newExprId(), none, Option.apply(metadata), none);
  }

  /** The plan's rows as users see them. */
  static LogicalPlan revealed(LogicalPlan plan) {
    List<NamedExpression> columns = new ArrayList<>();
    for (Attribute column : ScalaCollections.list(plan.output())) {
      columns.add(
          holdsBlobs(column)
              ? alias(new RevealBlobUris(column), column.name(), column.metadata())
              : column);
    }
    return givesBlobs(plan) ? new Project(ScalaCollections.seq(columns), plan) : plan;
  }
}
