package pennon.spark.search;

import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LateralJoin;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.catalyst.trees.TreePattern;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;

/**
 * Spark turns a lateral join with a bare generator into that generator, and forgets that the join
 * was a left one. So such a search is made to give a row of nulls when it finds nothing.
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
      return Members.with(join, "right", join.right().withNewPlan(outer(join.right().plan())));
    }
    return node;
  }

  private static LogicalPlan outer(LogicalPlan right) {
    if (right instanceof Generate rows && SearchCall.of(rows).isPresent()) {
      return Members.with(rows, "outer", true);
    }
    return right instanceof SubqueryAlias ? right.mapChildren(KeepUnmatchedRows::outer) : right;
  }
}
