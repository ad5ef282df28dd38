package pennon.spark.search;

import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LateralJoin;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;
import scala.Option;

/**
 * Spark turns a lateral join with a generator into that generator, and forgets that the join was a
 * left one. So a bare search is made to give a row of nulls when it finds nothing, and a join with
 * a query around a search gets a condition, which keeps it a join.
 */
final class KeepUnmatchedRows extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    boolean joins = plan.containsPattern(TreePattern.LATERAL_JOIN());
    return joins ? Trees.rewrite(plan, KeepUnmatchedRows::keep) : plan;
  }

  private static LogicalPlan keep(LogicalPlan node) {
    if (node instanceof LateralJoin join
        && join.joinType().sql().equals("LEFT OUTER")
        && join.condition().isEmpty()) {
      LogicalPlan right = join.right().plan(), outer = outer(right);
      if (outer != right) {
        return Members.with(join, "right", join.right().withNewPlan(outer));
      } else if (Trees.nodes(right).anyMatch(KeepUnmatchedRows::searches)) {
        return Members.with(join, "condition", Option.apply(Literal.TrueLiteral()));
      }
    }
    return node;
  }

  private static boolean searches(LogicalPlan node) {
    return node instanceof Generate rows && SearchCall.of(rows).isPresent();
  }

  private static LogicalPlan outer(LogicalPlan right) {
    if (searches(right)) {
      return Members.with(right, "outer", true);
    }
    return right instanceof SubqueryAlias ? right.mapChildren(KeepUnmatchedRows::outer) : right;
  }
}
