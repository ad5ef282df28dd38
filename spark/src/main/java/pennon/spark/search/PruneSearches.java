package pennon.spark.search;

import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.Inline;
import org.apache.spark.sql.catalyst.plans.logical.Filter;
import org.apache.spark.sql.catalyst.plans.logical.Generate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Project;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.versions.Members;

/** Leaves out of a search the columns that the query does not use. */
final class PruneSearches extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    LogicalPlan node = plan.mapChildren(this::apply);
    return node instanceof Project
        ? node.mapChildren(child -> prune(child, node.references()))
        : node;
  }

  private static LogicalPlan prune(LogicalPlan node, AttributeSet used) {
    if (node instanceof Filter) {
      return node.mapChildren(child -> prune(child, used.$plus$plus(node.references())));
    }
    SearchCall call = node instanceof Generate rows ? SearchCall.of(rows).orElse(null) : null;
    if (call == null) {
      return node;
    }
    List<Attribute> all = Members.items(node, "generatorOutput");
    // The last is a score, which costs nothing and keeps a row from being empty.
    int[] kept =
        IntStream.range(0, all.size())
            .filter(i -> i == all.size() - 1 || used.contains(all.get(i)))
            .toArray();
    var columns =
        new StructType(
            IntStream.of(kept)
                .mapToObj(i -> call.columns().fields()[i])
                .toArray(StructField[]::new));
    LogicalPlan narrow = Members.with(node, "generator", new Inline(call.withColumns(columns)));
    return Members.with(narrow, "generatorOutput", IntStream.of(kept).mapToObj(all::get).toList());
  }
}
