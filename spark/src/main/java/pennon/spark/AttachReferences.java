package pennon.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.SubqueryExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.optimizer.InlineCTE;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;

/**
 * Gives references, in place of descriptors, to all that needs a blob's bytes: the blob functions
 * and writes. It runs after analysis, so that users never see a reference, and before Spark looks
 * for cached data, which holds none.
 */
final class AttachReferences extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (nodes(plan).noneMatch(node -> writesBlobs(node) || !pendingCalls(node).isEmpty())) {
      return plan;
    }
    List<Location> sources =
        nodes(plan)
            .flatMap(node -> BlobTracer.tableOf(node).stream())
            .filter(LanceTable::hasBlobs)
            .map(table -> table.snapshot().location())
            .distinct()
            .toList();
    return rewrite(new InlineCTE(false, false, false).apply(plan), sources);
  }

  /** Every node, those of subqueries included. */
  private static Stream<LogicalPlan> nodes(LogicalPlan plan) {
    Stream<LogicalPlan> below =
        Stream.concat(Scala.list(plan.children()).stream(), Scala.list(plan.subqueries()).stream());
    return Stream.concat(Stream.of(plan), below.flatMap(AttachReferences::nodes));
  }

  private static boolean writesBlobs(LogicalPlan node) {
    return node instanceof V2WriteCommand write
        && write.table() instanceof DataSourceV2Relation relation
        && relation.table() instanceof Destination
        && (BlobMode.DESCRIPTOR.isWithin(write.query().schema())
            || BlobMode.LAZY.isWithin(write.query().schema()));
  }

  /** The arguments of the node's blob functions that have not been given references yet. */
  private static List<Expression> pendingCalls(LogicalPlan node) {
    return Scala.list(node.expressions()).stream().flatMap(AttachReferences::pendingIn).toList();
  }

  private static Stream<Expression> pendingIn(Expression expression) {
    Stream<Expression> below =
        Scala.list(expression.children()).stream().flatMap(AttachReferences::pendingIn);
    return expression instanceof BlobCall call && call.sources() == null
        ? Stream.concat(Stream.of(call.child()), below)
        : below;
  }

  private static LogicalPlan rewrite(LogicalPlan plan, List<Location> sources) {
    LogicalPlan node =
        plan.mapChildren(child -> rewrite(child, sources))
            .mapExpressions(expression -> rewriteSubqueries(expression, sources));
    if (writesBlobs(node)) {
      return attachToWrite((V2WriteCommand) node, sources);
    }
    List<Expression> arguments = pendingCalls(node);
    if (arguments.isEmpty() || node instanceof Command) {
      return node;
    }
    BlobTracer tracer = new BlobTracer();
    LogicalPlan attached =
        node.mapChildren(child -> tracer.trace(child, arguments))
            .mapExpressions(expression -> attach(expression, tracer, sources));
    if (attached instanceof Aggregate aggregate) {
      return fetchBeforeAggregating(aggregate);
    }
    return attached.output().size() == node.output().size()
        ? attached
        : new Project(Scala.seq(Scala.list(node.output())), attached);
  }

  private static Expression rewriteSubqueries(Expression expression, List<Location> sources) {
    return expression instanceof SubqueryExpression subquery
        ? subquery.withNewPlan(rewrite(subquery.plan(), sources))
        : expression.mapChildren(child -> rewriteSubqueries(child, sources));
  }

  private static Expression attach(Expression tree, BlobTracer tracer, List<Location> sources) {
    Expression expression = tree.mapChildren(child -> attach(child, tracer, sources));
    return expression instanceof BlobCall call && call.sources() == null
        ? new BlobCall(tracer.twin(call.child()), call.part(), sources)
        : expression;
  }

  private static LogicalPlan attachToWrite(V2WriteCommand write, List<Location> sources) {
    List<Attribute> columns = Scala.list(write.query().output());
    BlobTracer tracer = new BlobTracer();
    LogicalPlan query = tracer.trace(write.query(), columns);
    List<NamedExpression> written = new ArrayList<>();
    for (Attribute column : columns) {
      Expression twin = tracer.twin(column);
      written.add(
          twin == column ? column : BlobTracer.alias(twin, column.name(), column.metadata()));
    }
    var relation = (DataSourceV2Relation) write.table();
    return (LogicalPlan)
        write
            .withNewQuery(new Project(Scala.seq(written), query))
            .withNewTable(
                relation.copy(
                    ((Destination) relation.table()).copyingFrom(sources),
                    relation.output(),
                    relation.catalog(),
                    relation.identifier(),
                    relation.options(),
                    relation.timeTravelSpec()));
  }

  /** Moves fetches out of aggregate functions to a projection, where they can be batched. */
  private static LogicalPlan fetchBeforeAggregating(Aggregate aggregate) {
    BlobFetches fetches = new BlobFetches();
    LogicalPlan rest = aggregate.mapExpressions(e -> hoistFromFunctions(e, fetches));
    if (fetches.isEmpty()) {
      return aggregate;
    }
    List<NamedExpression> columns = Scala.list(aggregate.child().output());
    columns.addAll(fetches.aliases());
    return rest.mapChildren(child -> new Project(Scala.seq(columns), child));
  }

  private static Expression hoistFromFunctions(Expression expression, BlobFetches fetches) {
    if (expression instanceof AggregateExpression function) {
      return function.filter().isEmpty() ? fetches.hoist(function) : function;
    }
    return expression.mapChildren(child -> hoistFromFunctions(child, fetches));
  }
}
