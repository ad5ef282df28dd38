package pennon.spark.read;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.NullOrdering;
import org.apache.spark.sql.connector.expressions.SortDirection;
import org.apache.spark.sql.connector.expressions.SortOrder;
import org.apache.spark.sql.connector.expressions.aggregate.AggregateFunc;
import org.apache.spark.sql.connector.expressions.aggregate.Aggregation;
import org.apache.spark.sql.connector.expressions.aggregate.Count;
import org.apache.spark.sql.connector.expressions.aggregate.CountStar;
import org.apache.spark.sql.connector.expressions.aggregate.Max;
import org.apache.spark.sql.connector.expressions.aggregate.Min;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownAggregates;
import org.apache.spark.sql.connector.read.SupportsPushDownLimit;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.connector.read.SupportsPushDownTopN;
import org.apache.spark.sql.connector.read.SupportsPushDownV2Filters;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Condition;
import pennon.spark.bridge.ScanQuery;
import pennon.spark.bridge.Snapshot;

/** Takes the columns, filters, order, limit and aggregates that Spark offers to push down. */
public final class LanceScanBuilder
    implements SupportsPushDownRequiredColumns,
        SupportsPushDownV2Filters,
        SupportsPushDownLimit,
        SupportsPushDownTopN,
        SupportsPushDownAggregates {
  private static final int SHOWN_CHARACTERS = 200;

  private final Snapshot.Description table;
  private final CaseInsensitiveStringMap options;
  private final PushableFilters pushable;
  private final boolean materializing;
  private StructType columns;
  private List<Predicate> pushed = List.of();
  private Condition filter;
  private List<ScanQuery.Order> order = List.of();
  private Integer limit;
  private List<ScanQuery.Aggregate> aggregates = List.of();
  private String shownLast = "";

  /** With {@code materializing}, the scan itself reads the bytes of the table's blobs. */
  public LanceScanBuilder(
      Snapshot.Description table,
      StructType columns,
      boolean materializing,
      CaseInsensitiveStringMap options) {
    this.table = table;
    this.columns = columns;
    this.materializing = materializing;
    this.options = options;
    pushable = new PushableFilters(columns, table);
  }

  @Override
  public void pruneColumns(StructType required) {
    if (aggregates.isEmpty()) {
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
    if (limit == null && aggregates.isEmpty()) {
      limit = rows;
      shownLast = ", PushedLimit: " + rows;
      return true;
    }
    return false;
  }

  @Override
  public boolean pushTopN(SortOrder[] keys, int rows) {
    List<ScanQuery.Order> all = new ArrayList<>();
    for (SortOrder key : keys) {
      List<String> path = pushable.orderedField(key.expression()).orElse(null);
      if (path == null || pushable.isRounded(path) && all.size() + 1 < keys.length) {
        return false;
      }
      all.add(
          new ScanQuery.Order(
              path,
              key.direction() == SortDirection.DESCENDING,
              key.nullOrdering() == NullOrdering.NULLS_FIRST));
    }
    if (!pushLimit(rows)) {
      return false;
    }
    order = all;
    shownLast = ", PushedTopN: " + brief(keys) + " LIMIT " + rows;
    return true;
  }

  /** Each task gives its own first rows, and Spark picks among them. */
  @Override
  public boolean isPartiallyPushed() {
    return true;
  }

  /** Each task aggregates its own rows, and Spark joins the results. */
  @Override
  public boolean pushAggregation(Aggregation aggregation) {
    AggregateFunc[] functions = aggregation.aggregateExpressions();
    List<ScanQuery.Aggregate> all =
        Arrays.stream(functions).flatMap(it -> translate(it).stream()).toList();
    if (limit != null
        || aggregation.groupByExpressions().length > 0
        || all.isEmpty()
        || all.size() < functions.length) {
      return false;
    }
    aggregates = all;
    columns = new StructType();
    for (AggregateFunc function : functions) {
      boolean counts = function instanceof CountStar || function instanceof Count;
      DataType type =
          counts
              ? DataTypes.LongType
              : table.struct().apply(column(function).orElseThrow()).dataType();
      columns = columns.add(function.describe(), type, !counts);
    }
    shownLast = ", PushedAggregation: " + brief(functions);
    return true;
  }

  private Optional<ScanQuery.Aggregate> translate(AggregateFunc function) {
    if (function instanceof CountStar) {
      return Optional.of(new ScanQuery.Aggregate.CountRows());
    } else if (function instanceof Count count && !count.isDistinct()) {
      return column(function).map(ScanQuery.Aggregate.Count::new);
    } else if (function instanceof Min) {
      return column(function).map(ScanQuery.Aggregate.Min::new);
    }
    return function instanceof Max
        ? column(function).map(ScanQuery.Aggregate.Max::new)
        : Optional.empty();
  }

  private Optional<String> column(AggregateFunc function) {
    return pushable
        .orderedField(function.children()[0])
        .filter(path -> path.size() == 1)
        .map(path -> path.get(0));
  }

  @Override
  public Scan build() {
    int batchSize = (int) TableOptions.positive(options, TableOptions.BATCH_SIZE, 8192);
    var query =
        new ScanQuery(
            table.snapshot(), columns.json(), filter, order, limit, aggregates, batchSize);
    return new LanceScan(
        query,
        table,
        options,
        "PushedFilters: " + brief(pushedPredicates()) + shownLast,
        materializing);
  }

  private static String brief(Expression[] parts) {
    UnaryOperator<String> cut =
        text ->
            text.length() > SHOWN_CHARACTERS ? text.substring(0, SHOWN_CHARACTERS) + "..." : text;
    return Arrays.stream(parts)
        .map(Expression::describe)
        .map(cut)
        .collect(Collectors.joining(", ", "[", "]"));
  }
}
