package pennon.spark.blob;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.optimizer.CollapseProject;
import org.apache.spark.sql.catalyst.plans.logical.Join;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.plans.logical.Sort;
import org.apache.spark.sql.catalyst.rules.Rule;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;

/**
 * Moves a projection's blob fetches above the sorts and joins that do not look at the bytes. Then
 * references are shuffled, and a row that a join or a limit drops is never fetched.
 */
final class DeferBlobFetches extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    LogicalPlan node = plan.mapChildren(this::apply);
    if (node instanceof Sort || node instanceof Join) {
      return defer(node);
    }
    // One projection in place of two lets the next join lift the fetch further.
    return node != plan && node instanceof Project ? CollapseProject.apply(node) : node;
  }

  private static LogicalPlan defer(LogicalPlan node) {
    Map<ExprId, Alias> deferred = new HashMap<>();
    LogicalPlan below =
        node.mapChildren(
            child -> child instanceof Project project ? without(project, node, deferred) : child);
    if (deferred.isEmpty()) {
      return node;
    }
    // An outer join makes its inputs nullable, which expressions above it must know.
    Map<ExprId, Attribute> inputs = new HashMap<>();
    Trees.output(below).forEach(column -> inputs.put(column.exprId(), column));
    List<NamedExpression> columns = new ArrayList<>();
    for (Attribute column : Trees.output(node)) {
      Alias fetch = deferred.get(column.exprId());
      columns.add(fetch == null ? column : (NamedExpression) BlobPlans.over(inputs, fetch));
    }
    return Trees.project(columns, below);
  }

  /** A projection that gives the inputs of its fetches in their place. */
  private static Project without(Project project, LogicalPlan parent, Map<ExprId, Alias> deferred) {
    Set<NamedExpression> columns = new LinkedHashSet<>();
    for (NamedExpression column : Members.<NamedExpression>items(project, "projectList")) {
      if (column instanceof Alias named && canWait(named, parent)) {
        deferred.put(named.exprId(), named);
        columns.addAll(Trees.list(named.references()));
      } else {
        columns.add(column);
      }
    }
    return Trees.project(columns, project.child());
  }

  /** A join can repeat rows and add nulls, so only the plain fetch of a column passes one. */
  private static boolean canWait(Alias column, LogicalPlan parent) {
    boolean plain = column.child() instanceof BlobCall call && call.child() instanceof Attribute;
    return HoistedBlobCalls.areIn(column)
        && column.deterministic()
        && !parent.references().contains(column)
        && (plain || parent instanceof Sort);
  }
}
