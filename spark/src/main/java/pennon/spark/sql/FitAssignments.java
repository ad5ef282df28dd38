package pennon.spark.sql;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GetStructField;
import org.apache.spark.sql.catalyst.plans.logical.Assignment;
import org.apache.spark.sql.catalyst.plans.logical.DeleteAction;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeAction;
import org.apache.spark.sql.catalyst.plans.logical.MergeIntoTable;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.catalyst.plans.logical.UpdateAction;
import org.apache.spark.sql.catalyst.plans.logical.UpdateTable;
import org.apache.spark.sql.catalyst.plans.logical.WithCTE;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import pennon.spark.PennonException;
import pennon.spark.blob.AsDescriptors;
import pennon.spark.blob.BlobPlans;
import pennon.spark.bridge.Snapshot;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.BlobMode;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;

/**
 * Tells a table which columns an UPDATE or a MERGE sets, and lets those that hold blobs be set to
 * any of their forms. That must come after Spark has resolved the assignments, and before it fits
 * them.
 *
 * <p>Spark fits none while the table takes any columns, but then it does not resolve a MERGE
 * either. So a MERGE's table gets its columns first, and its condition is made {@link Unready}
 * meanwhile.
 */
final class FitAssignments extends Rule<LogicalPlan> {
  private static final List<String> CLAUSES =
      List.of("matchedActions", "notMatchedActions", "notMatchedBySourceActions");

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof UpdateTable update && update.resolved() && isWaiting(update.table())) {
      List<Assignment> given = Members.items(update, "assignments");
      LogicalPlan fitted = Members.with(update, "assignments", fit(given));
      return Members.with(
          fitted, "table", prepared(update.table(), assigned(given), BlobPlans.sourcesOf(update)));
    } else if (plan instanceof MergeIntoTable merge) {
      if (isWaiting(merge.targetTable())) {
        Expression condition = merge.mergeCondition();
        LogicalPlan held =
            Members.with(
                merge,
                "mergeCondition",
                condition instanceof Unready ? condition : new Unready(condition));
        return Members.with(held, "targetTable", prepared(merge.targetTable(), null, List.of()));
      } else if (merge.mergeCondition() instanceof Unready held
          && merge.childrenResolved()
          && CLAUSES.stream()
              .flatMap(it -> Members.<Expression>items(merge, it).stream())
              .allMatch(Expression::resolved)) {
        return released(merge, held.child());
      }
    }
    return plan instanceof WithCTE ? plan.mapChildren(this::apply) : plan;
  }

  private static LogicalPlan released(MergeIntoTable merge, Expression condition) {
    LogicalPlan plan = Members.with(merge, "mergeCondition", condition);
    List<Assignment> updates = new ArrayList<>();
    for (String clause : CLAUSES) {
      List<MergeAction> actions = Members.items(merge, clause);
      actions.stream()
          .filter(it -> it instanceof UpdateAction)
          .forEach(it -> updates.addAll(Members.items(it, "assignments")));
      actions.replaceAll(
          it ->
              it instanceof DeleteAction
                  ? it
                  : Members.with(it, "assignments", fit(Members.items(it, "assignments"))));
      plan = Members.with(plan, clause, actions);
    }
    return Members.with(
        plan,
        "targetTable",
        prepared(merge.targetTable(), assigned(updates), BlobPlans.sourcesOf(merge)));
  }

  private static boolean isWaiting(LogicalPlan target) {
    return target instanceof SubqueryAlias alias
        ? isWaiting(alias.child())
        : target instanceof DataSourceV2Relation relation
            && relation.table() instanceof LanceTable table
            && table.writeInput().columns() == null;
  }

  private static LogicalPlan prepared(
      LogicalPlan target, List<String> assigned, List<Snapshot> sources) {
    if (target instanceof DataSourceV2Relation relation
        && relation.table() instanceof LanceTable table) {
      if (!table.struct().equals(table.description().struct())) {
        throw PennonException.invalid("a table that is changed cannot have a blob_mode");
      }
      return Members.with(
          relation, "table", table.taking(table.struct(), assigned).copyingFrom(sources));
    }
    return target.mapChildren(child -> prepared(child, assigned, sources));
  }

  private static List<String> assigned(List<Assignment> assignments) {
    return assignments.stream()
        .flatMap(it -> Trees.list(it.key().references()).stream())
        .map(Attribute::name)
        .distinct()
        .toList();
  }

  private static List<Assignment> fit(List<Assignment> assignments) {
    for (Assignment it : assignments) {
      if (it.key()
          .exists(
              part ->
                  part instanceof GetStructField field
                      && BlobMode.isBlob(field.child().dataType()))) {
        throw PennonException.invalid("a blob's descriptor cannot be changed; set the whole blob");
      }
    }
    return assignments.stream()
        .map(it -> new Assignment(it.key(), AsDescriptors.of(it.value(), it.key().dataType())))
        .toList();
  }
}
