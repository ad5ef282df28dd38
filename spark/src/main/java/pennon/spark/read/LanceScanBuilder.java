package pennon.spark.read;

import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.spark.sql.connector.expressions.aggregate.AggregateFunc;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Condition;
import pennon.spark.bridge.ScanQuery;
import pennon.spark.bridge.Snapshot;

/** Takes the columns, filters, limit and counts that Spark offers to push down. */
public final class LanceScanBuilder
    implements SupportsPushDownRequiredColumns,
        SupportsPushDownV2Filters,
        SupportsPushDownLimit,
        SupportsPushDownAggregates {
  private static final int SHOWN_CHARACTERS = 200;

  private final Snapshot snapshot;
  private final PushableFilters pushable;
  private final boolean materializing;
  private final int batchSize;
  private StructType columns;
  private List<Predicate> pushed = List.of();
  private Condition filter;
  private Integer limit;
  private boolean counting;

  /** With {@code materializing}, the scan itself reads the bytes of the table's blobs. */
  public LanceScanBuilder(
      Snapshot snapshot,
      StructType columns,
      PushableFilters pushable,
      boolean materializing,
      CaseInsensitiveStringMap options) {
    this.snapshot = snapshot;
    this.columns = columns;
    this.pushable = pushable;
    this.materializing = materializing;
    batchSize = TableOptions.batchSize(options);
  }

  @Override
  public void pruneColumns(StructType required) {
    if (!counting) {
      columns = required;
    }
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    List<Predicate> exact =
        Arrays.stream(predicates).filter(p -> pushable.translate(p).isPresent()).toList();
    filter =
        exact.isEmpty() ? null : pushable.translate(exact.toArray(Predicate[]::new)).orElse(null);
    pushed = filter == null ? List.of() : exact;
    return Arrays.stream(predicates)
        .filter(p -> pushed.stream().noneMatch(taken -> taken == p))
        .toArray(Predicate[]::new);
  }

  @Override
  public Predicate[] pushedPredicates() {
    return pushed.toArray(Predicate[]::new);
  }

  @Override
  public boolean pushLimit(int rows) {
    limit = rows;
    return true;
  }

  /** Each task counts its own rows, and Spark adds them up. */
  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    AggregateFunc[] functions = aggregation.aggregateExpressions();
    counting =
        limit == null
            && aggregation.groupByExpressions().length == 0
            && functions.length == 1
            && functions[0] instanceof CountStar;
    if (counting) {
      columns = new StructType().add("count", DataTypes.LongType, false);
    }
    return counting;
  }

  @Override
  public Scan build() {
    String shown = pushed.stream().map(LanceScanBuilder::brief).collect(Collectors.joining(", "));
    return new LanceScan(
        new ScanQuery(snapshot, columns.json(), filter, limit, counting, batchSize),
        shown,
        materializing);
  }

  private static String brief(Predicate predicate) {
    String text = predicate.describe();
    return text.length() > SHOWN_CHARACTERS ? text.substring(0, SHOWN_CHARACTERS) + "..." : text;
  }
}
