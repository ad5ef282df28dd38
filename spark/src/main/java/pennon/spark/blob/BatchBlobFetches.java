package pennon.spark.blob;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.FilterExec;
import org.apache.spark.sql.execution.LimitExec;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.TakeOrderedAndProjectExec;
import pennon.spark.versions.Members;
import pennon.spark.versions.Scala;
import pennon.spark.versions.Trees;

/** Puts a {@link FetchBlobsExec} just below each projection or filter that needs blobs' bytes. */
final class BatchBlobFetches extends Rule<SparkPlan> {
  private static final int BATCH_ROWS = 4096;

  @Override
  public SparkPlan apply(SparkPlan plan) {
    return rewrite(plan, BATCH_ROWS);
  }

  /** {@code rows} is lower under a limit, so that no blob is fetched beyond it. */
  private static SparkPlan rewrite(SparkPlan plan, int rows) {
    int limit = plan instanceof LimitExec l && l.limit() > 0 ? l.limit() : BATCH_ROWS;
    int rowsBelow = plan instanceof ProjectExec ? rows : Math.min(limit, BATCH_ROWS);
    SparkPlan node = plan.mapChildren(child -> rewrite(child, rowsBelow));
    if (node instanceof ProjectExec project) {
      return fetchBelow(project, rows);
    }
    SparkPlan split = node;
    if (node instanceof FilterExec filter && HoistedBlobCalls.areIn(filter.condition())) {
      split = filter(filter, rows);
    } else if (node instanceof TakeOrderedAndProjectExec top
        && Members.<Expression>items(top, "projectList").stream()
            .anyMatch(HoistedBlobCalls::areIn)) {
      SparkPlan taken = Members.with(top, "projectList", Trees.output(top.child()));
      split =
          fetchBelow(
              Members.make(ProjectExec.class, Members.items(top, "projectList"), taken), rows);
    }
    split.copyTagsFrom(node);
    return split;
  }

  private static SparkPlan fetchBelow(SparkPlan node, int rows) {
    HoistedBlobCalls fetches = new HoistedBlobCalls();
    SparkPlan rest = node.mapExpressions(fetches::hoist);
    return fetches.isEmpty()
        ? node
        : rest.mapChildren(child -> new FetchBlobsExec(Scala.seq(fetches.aliases()), rows, child));
  }

  /** Applies the conditions one by one, those that need no bytes first. */
  private static SparkPlan filter(FilterExec filter, int rows) {
    List<Expression> conditions = conjuncts(filter.condition()).toList();
    SparkPlan plan = filter.child();
    Optional<Expression> cheap =
        conditions.stream().filter(c -> !HoistedBlobCalls.areIn(c)).reduce(And::new);
    if (cheap.isPresent()) {
      plan = new FilterExec(cheap.get(), plan);
    }
    Expression costly =
        conditions.stream().filter(HoistedBlobCalls::areIn).reduce(And::new).orElseThrow();
    plan = fetchBelow(new FilterExec(costly, plan), rows);
    return Members.make(ProjectExec.class, Trees.output(filter), plan);
  }

  private static Stream<Expression> conjuncts(Expression condition) {
    return condition instanceof And and
        ? Stream.concat(conjuncts(and.left()), conjuncts(and.right()))
        : Stream.of(condition);
  }
}
