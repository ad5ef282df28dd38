package pennon.spark.blob;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.BinaryComparison;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.UserDefinedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.CTERelationRef;
import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.FlatMapCoGroupsInArrow;
import org.apache.spark.sql.catalyst.plans.logical.FlatMapCoGroupsInPandas;
import org.apache.spark.sql.catalyst.plans.logical.FlatMapGroupsInArrow;
import org.apache.spark.sql.catalyst.plans.logical.FlatMapGroupsInPandas;
import org.apache.spark.sql.catalyst.plans.logical.LocalRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SerializeFromObject;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.Window;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.LogicalRDD;
import org.apache.spark.sql.execution.columnar.InMemoryRelation;
import pennon.spark.PennonException;
import scala.collection.immutable.Seq;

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
    if (BlobPlans.nodes(plan)
        .anyMatch(node -> keysOfFunction(node).exists(BlobPlans::holdsBlobs))) {
      throw PennonException.invalid(
          "a function on groups gets only descriptors, which different blobs can share, so a blob"
              + " cannot be their key. Read the table with the option blob_mode=lazy");
    }
    if (BlobPlans.nodes(plan).noneMatch(BlobPlans::givesBlobs)
        || BlobPlans.nodes(plan).noneMatch(RefuseBareDescriptors::comparesBlobs)) {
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
  private static Seq<Attribute> keysOfFunction(LogicalPlan node) {
    if (node instanceof FlatMapGroupsInPandas groups) {
      return groups.groupingAttributes();
    } else if (node instanceof FlatMapGroupsInArrow groups) {
      return groups.groupingAttributes();
    } else if (node instanceof FlatMapCoGroupsInPandas groups) {
      return groups.leftAttributes();
    }
    return node instanceof FlatMapCoGroupsInArrow groups
        ? groups.leftAttributes()
        : ScalaCollections.seq(List.of());
  }

  private static boolean comparesBlobs(LogicalPlan node) {
    if (node instanceof Aggregate groups
            && groups.groupingExpressions().exists(BlobPlans::holdsBlobs)
        || node instanceof Window window && window.partitionSpec().exists(BlobPlans::holdsBlobs)) {
      return true;
    }
    return expressions(node).anyMatch(tree -> tree.exists(RefuseBareDescriptors::comparesBlobs));
  }

  private static boolean comparesBlobs(Expression expression) {
    if (expression instanceof AggregateExpression call && call.isDistinct()) {
      return call.aggregateFunction().children().exists(BlobPlans::holdsBlobs);
    }
    return (expression instanceof BinaryComparison
            || COMPARES.matcher(expression.nodeName()).matches())
        && expression.children().exists(BlobPlans::holdsBlobs);
  }

  private static Stream<Expression> expressions(LogicalPlan node) {
    return node instanceof Command
        ? Stream.empty()
        : ScalaCollections.list(node.expressions()).stream();
  }

  /** Where the descriptors that a plan uses are from. */
  private static Stream<Origin> origins(LogicalPlan plan) {
    Set<ExprId> used = new HashSet<>();
    plan.output().foreach(column -> used.add(column.exprId()));
    for (LogicalPlan node : BlobPlans.nodes(plan).toList()) {
      (node instanceof Union ? node.inputSet() : node.references())
          .toSeq()
          .foreach(column -> used.add(column.exprId()));
    }
    return BlobPlans.nodes(plan).flatMap(node -> Stream.concat(made(node, used), computed(node)));
  }

  private static Stream<Origin> made(LogicalPlan node, Set<ExprId> used) {
    if (!node.output()
            .exists(column -> BlobPlans.holdsBlobs(column) && used.contains(column.exprId()))
        || node instanceof CTERelationRef
        || node instanceof LocalRelation rows && rows.data().isEmpty()) {
      return Stream.empty();
    } else if (node instanceof InMemoryRelation cached) {
      return origins(cached.cacheBuilder().logicalPlan());
    } else if (node instanceof LogicalRDD
        || node instanceof SerializeFromObject
        || BlobPlans.handsOutRows(node)) {
      return Stream.of(Origin.PROGRAM);
    }
    Origin origin = BlobPlans.tableOf(node).isPresent() ? Origin.SCAN : Origin.DATA;
    return node.children().isEmpty() ? Stream.of(origin) : Stream.empty();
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
    return ScalaCollections.list(tree.children()).stream().flatMap(RefuseBareDescriptors::computed);
  }
}
