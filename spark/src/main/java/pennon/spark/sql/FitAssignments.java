package pennon.spark.sql;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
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
      return prepared(fitted, "table", assigned(given), BlobPlans.sourcesOf(update));
    } else if (plan instanceof MergeIntoTable merge) {
      if (isWaiting(merge.targetTable())) {
        Expression condition = merge.mergeCondition();
        LogicalPlan held =
            Members.with(
                merge,
                "mergeCondition",
                condition instanceof Unready ? condition : new Unready(condition));
        return prepared(held, "targetTable", null, List.of());
      } else if (merge.mergeCondition() instanceof Unready held
          && merge.childrenResolved()
          && CLAUSES.stream()
              .flatMap(it -> Members.<Expression>items(merge, it).stream())
              .allMatch(Expression::resolved)) {
        return released(merge, held.child());
      }
    }
    return plan.analyzed() ? plan : plan.mapChildren(this::apply);
  }

  private static LogicalPlan released(MergeIntoTable merge, Expression condition) {
    for (Attribute column : Members.<Attribute>items(merge.targetTable(), "metadataOutput")) {
      if (merge.references().contains(column)) {
        throw PennonException.unsupported(
            "Spark cannot plan a MERGE that names its target's "
                + column.name()
                + "; join on a key, or use ALTER TABLE ... UPDATE COLUMNS ... FROM");
      }
    }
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
    return prepared(plan, "targetTable", assigned(updates), BlobPlans.sourcesOf(merge));
  }

  private static boolean isWaiting(LogicalPlan target) {
    return target instanceof SubqueryAlias alias
        ? isWaiting(alias.child())
        : target instanceof DataSourceV2Relation relation
            && relation.table() instanceof LanceTable table
            && table.writeInput().columns() == null;
  }

  /** A relation's copy has metadata columns of its own, such as {@code _rowaddr}. */
  private static LogicalPlan prepared(
      LogicalPlan statement, String target, List<String> assigned, List<Snapshot> sources) {
    LogicalPlan old = Members.get(statement, target), own = prepared(old, assigned, sources);
    List<Attribute> before = Members.items(old, "metadataOutput"),
        after = Members.items(own, "metadataOutput");
    Map<ExprId, Attribute> columns = new HashMap<>();
    IntStream.range(0, before.size())
        .forEach(i -> columns.put(before.get(i).exprId(), after.get(i)));
    return Members.with(statement, target, own).mapExpressions(it -> BlobPlans.over(columns, it));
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
      } else if (it.key() instanceof Attribute column
          && column.metadata().contains("__metadata_col")) {
        throw PennonException.invalid(column.name() + " cannot be set");
      }
    }
    return assignments.stream()
        .map(it -> new Assignment(it.key(), AsDescriptors.of(it.value(), it.key().dataType())))
        .toList();
  }
}
