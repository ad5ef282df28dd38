package pennon.spark.versions;

import java.util.Collection;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.catalyst.types.DataTypeUtils;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.StructType;
import scala.Option;

/**
 * Walks and makes Spark's plans and expressions, with lists that can be changed for their {@code
 * Seq}s.
 */
public final class Trees {
  private Trees() {}

  public static <T extends TreeNode<T>> List<T> children(TreeNode<T> node) {
    return Members.items(node, "children");
  }

  public static List<Attribute> output(QueryPlan<?> plan) {
    return Members.items(plan, "output");
  }

  public static List<Expression> expressions(QueryPlan<?> plan) {
    return Members.items(plan, "expressions");
  }

  /** Every node, those of subqueries included. */
  public static Stream<LogicalPlan> nodes(LogicalPlan plan) {
    Stream<LogicalPlan> below =
        Stream.concat(
            children(plan).stream(), Members.<LogicalPlan>items(plan, "subqueries").stream());
    return Stream.concat(Stream.of(plan), below.flatMap(Trees::nodes));
  }

  /** Changes every node, those of subqueries included, from the leaves up. */
  public static LogicalPlan rewrite(LogicalPlan plan, UnaryOperator<LogicalPlan> change) {
    LogicalPlan node = plan.mapChildren(child -> rewrite(child, change));
    return change.apply(node.mapExpressions(e -> rewriteSubqueries(e, change)));
  }

  private static Expression rewriteSubqueries(Expression tree, UnaryOperator<LogicalPlan> change) {
    return tree instanceof SubqueryExpression subquery
        ? subquery.withNewPlan(rewrite(subquery.plan(), change))
        : tree.mapChildren(child -> rewriteSubqueries(child, change));
  }

  public static List<Attribute> list(AttributeSet columns) {
    return Members.items(columns, "toSeq");
  }

  public static Project project(Collection<? extends NamedExpression> columns, LogicalPlan child) {
    return Members.make(Project.class, List.copyOf(columns), child);
  }

  public static Alias alias(Expression value, String name, Metadata metadata) {
    return Members.call(
        Alias.class,
        "apply",
        value,
        name,
        NamedExpression.newExprId(),
        List.of(),
        Option.apply(metadata),
        List.of());
  }

  /** New ones for these fields. */
  public static List<Attribute> attributes(StructType fields) {
    return Scala.list(
        Members.<scala.collection.Seq<Attribute>>call(DataTypeUtils.class, "toAttributes", fields));
  }

  public static LogicalPlan relation(Table table) {
    return Members.call(
        DataSourceV2Relation.class, "create", table, Option.empty(), Option.empty());
  }

  /** The relation with another table, whose columns may be others. */
  public static DataSourceV2Relation replacing(DataSourceV2Relation relation, Table table) {
    return Members.with(Members.with(relation, "table", table), "output", output(relation(table)));
  }
}
