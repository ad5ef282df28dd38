package pennon.spark.sql;

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import pennon.spark.catalog.LanceTable;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;
import scala.Option;

/**
 * Loads a table again with the options of its read or write, which Spark before 4.3 keeps from
 * catalogs.
 */
final class LoadWithOptions extends Rule<LogicalPlan> {
  /** Nothing can have used the columns of a relation that is the whole plan. */
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof SubqueryAlias) {
      return plan.mapChildren(this::apply);
    } else if (plan instanceof DataSourceV2Relation relation
        && relation.table() instanceof LanceTable table) {
      LanceTable loaded = table.loadedWith(relation.options());
      if (loaded == table) {
        return plan;
      }
      // A temporary view would load a named relation again, without the options.
      LogicalPlan unnamed =
          Members.with(Trees.replacing(relation, loaded), "catalog", Option.empty());
      return Members.with(unnamed, "identifier", Option.empty());
    }
    return within(plan);
  }

  private static LogicalPlan within(LogicalPlan plan) {
    if (plan instanceof DataSourceV2Relation relation
        && relation.table() instanceof LanceTable table) {
      LanceTable loaded = table.loadedLike(relation.options());
      return loaded == table ? plan : Members.with(relation, "table", loaded);
    }
    return plan.analyzed() ? plan : plan.mapChildren(LoadWithOptions::within);
  }
}
