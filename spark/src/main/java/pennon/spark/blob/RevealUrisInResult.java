package pennon.spark.blob;

import org.apache.spark.sql.catalyst.plans.logical.Command;
import org.apache.spark.sql.catalyst.plans.logical.GlobalLimit;
import org.apache.spark.sql.catalyst.plans.logical.LocalLimit;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Offset;
import org.apache.spark.sql.catalyst.plans.logical.RowLevelWrite;
import org.apache.spark.sql.catalyst.plans.logical.Subquery;
import org.apache.spark.sql.catalyst.plans.logical.Tail;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.CacheManager;
import org.apache.spark.sql.execution.command.DataWritingCommand;
import org.apache.spark.sql.execution.streaming.sources.WriteToMicroBatchDataSource;
import pennon.spark.versions.Trees;

/**
 * Takes the references out of the rows that leave Spark's plans: a query's result, and a write to
 * anything but Lance. See {@link RevealUrisWhereSeen}. It runs once caches have been looked for.
 */
final class RevealUrisInResult extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof Subquery
        || plan instanceof RowLevelWrite
        || BlobPlans.targetOf(plan).isPresent()) {
      return plan;
    } else if (plan instanceof WriteToMicroBatchDataSource) {
      return plan.mapChildren(BlobPlans::revealed);
    } else if (plan instanceof Command) {
      boolean writes = plan instanceof V2WriteCommand || plan instanceof DataWritingCommand;
      return writes ? plan.mapChildren(BlobPlans::revealed) : plan;
    } else if (plan instanceof Union && Trees.output(plan).isEmpty()) {
      // One statement can hold several inserts.
      return plan.mapChildren(this::apply);
    }
    return BlobPlans.givesBlobs(plan) && !fillsCache() ? belowLimits(plan) : plan;
  }

  /** A cache keeps its references. Only the caller tells its plan from that of the same query. */
  private static boolean fillsCache() {
    String manager = CacheManager.class.getName();
    return StackWalker.getInstance()
        .walk(frames -> frames.anyMatch(frame -> frame.getClassName().equals(manager)));
  }

  /** Spark has quicker ways for a limit that is the last step. */
  private static LogicalPlan belowLimits(LogicalPlan plan) {
    boolean limits =
        plan instanceof GlobalLimit
            || plan instanceof LocalLimit
            || plan instanceof Offset
            || plan instanceof Tail;
    return limits ? plan.mapChildren(RevealUrisInResult::belowLimits) : BlobPlans.revealed(plan);
  }
}
