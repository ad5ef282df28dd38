package pennon.spark.blob;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.UserDefinedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.CTERelationRef;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SerializeFromObject;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.Window;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.LogicalRDD;
import org.apache.spark.sql.execution.columnar.InMemoryRelation;
import pennon.spark.PennonException;
import pennon.spark.versions.Members;
import pennon.spark.versions.SparkVersions;
import pennon.spark.versions.Trees;

/**
 * Refuses to compare descriptors that have lost their references, as equal ones may be different
 * blobs. By now Spark has made a join or an aggregate of each DISTINCT and set operation.
 */
final class RefuseBareDescriptors extends Rule<LogicalPlan> {
  private enum Origin {
    /** A Lance table. */
    SCAN,
    /** A file or a constant, where it is just a struct: unless it meets a blob. */
    DATA,
    /** A checkpoint, an RDD or a user's function. */
    PROGRAM
  }

  private static final Pattern COMPARES =
      Pattern.compile(
          "In(Set|Subquery)?|CollectSet|Mode|HyperLogLogPlusPlus|ArraysOverlap"
              + "|Array(Contains|Position|Remove|Distinct|Union|Intersect|Except)");

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (Trees.nodes(plan).anyMatch(node -> anyHoldsBlobs(keysOfFunction(node)))) {
      throw PennonException.invalid(
          "a function on groups gets only descriptors, which different blobs can share, so a blob"
              + " cannot be their key. Read the table with the option blob_mode=lazy");
    }
    if (Trees.nodes(plan).noneMatch(BlobPlans::givesBlobs)
        || Trees.nodes(plan).noneMatch(RefuseBareDescriptors::comparesBlobs)) {
      return plan;
    }
    List<Origin> origins = origins(plan).distinct().toList();
    if (origins.size() > 1 || origins.contains(Origin.PROGRAM)) {
      throw PennonException.invalid(
          "this query compares blobs, but some are only descriptors, which different blobs can"
              + " share: a checkpoint, an RDD, a file or a user-defined function has cut them off"
              + " from their table. Read the table with the option blob_mode=lazy");
    }
    return plan;
  }

  /** What a user's function on groups is grouped by. */
  private static List<Expression> keysOfFunction(LogicalPlan node) {
    return switch (node.nodeName()) {
      case "FlatMapGroupsInPandas", "FlatMapGroupsInArrow" ->
          Members.items(node, "groupingAttributes");
      case "FlatMapCoGroupsInPandas", "FlatMapCoGroupsInArrow" ->
          Members.items(node, "leftAttributes");
      default -> List.of();
    };
  }

  private static boolean anyHoldsBlobs(List<Expression> values) {
    return values.stream().anyMatch(BlobPlans::holdsBlobs);
  }

  private static boolean comparesBlobs(LogicalPlan node) {
    if (node instanceof Aggregate && anyHoldsBlobs(Members.items(node, "groupingExpressions"))
        || node instanceof Window && anyHoldsBlobs(Members.items(node, "partitionSpec"))) {
      return true;
    }
    return expressions(node).anyMatch(tree -> tree.exists(RefuseBareDescriptors::comparesBlobs));
  }

  private static boolean comparesBlobs(Expression expression) {
    if (expression instanceof AggregateExpression call && call.isDistinct()) {
      return anyHoldsBlobs(Trees.children(call.aggregateFunction()));
    }
    return (expression instanceof BinaryComparison
            || COMPARES.matcher(expression.nodeName()).matches())
        && anyHoldsBlobs(Trees.children(expression));
  }

  private static Stream<Expression> expressions(LogicalPlan node) {
    return node instanceof Command ? Stream.empty() : Trees.expressions(node).stream();
  }

  /** Where the descriptors that a plan uses are from. */
  private static Stream<Origin> origins(LogicalPlan plan) {
    Set<ExprId> used = new HashSet<>();
    Trees.output(plan).forEach(column -> used.add(column.exprId()));
    for (LogicalPlan node : Trees.nodes(plan).toList()) {
      Trees.list(node instanceof Union ? node.inputSet() : node.references())
          .forEach(column -> used.add(column.exprId()));
    }
    return Trees.nodes(plan).flatMap(node -> Stream.concat(made(node, used), computed(node)));
  }

  private static Stream<Origin> made(LogicalPlan node, Set<ExprId> used) {
    if (Trees.output(node).stream()
            .noneMatch(column -> BlobPlans.holdsBlobs(column) && used.contains(column.exprId()))
        || node instanceof CTERelationRef
        || node instanceof LocalRelation
            && Members.<scala.collection.Seq<?>>get(node, "data").isEmpty()) {
      return Stream.empty();
    } else if (node instanceof InMemoryRelation cached) {
      return SparkVersions.planOf(cached).stream().flatMap(RefuseBareDescriptors::origins);
    } else if (node instanceof LogicalRDD
        || node instanceof SerializeFromObject
        || BlobPlans.handsOutRows(node)) {
      return Stream.of(Origin.PROGRAM);
    }
    if (BlobPlans.tableOf(node).isPresent()) {
      return Stream.of(Origin.SCAN);
    }
    return Trees.children(node).isEmpty() ? Stream.of(Origin.DATA) : Stream.empty();
  }

  private static Stream<Origin> computed(LogicalPlan node) {
    return expressions(node).flatMap(RefuseBareDescriptors::computed);
  }

  private static Stream<Origin> computed(Expression tree) {
    if (tree instanceof UserDefinedExpression && BlobPlans.holdsBlobs(tree)) {
      return Stream.of(Origin.PROGRAM);
    } else if (tree instanceof Literal constant && constant.value() != null) {
      return BlobPlans.holdsBlobs(tree) ? Stream.of(Origin.DATA) : Stream.empty();
    }
    return Trees.children(tree).stream().flatMap(RefuseBareDescriptors::computed);
  }
}
