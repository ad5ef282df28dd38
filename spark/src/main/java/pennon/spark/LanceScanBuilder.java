package pennon.spark;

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

/** Takes the columns, filters, limit and counts that Spark offers to push down. */
final class LanceScanBuilder
    implements SupportsPushDownRequiredColumns,
        SupportsPushDownV2Filters,
        SupportsPushDownLimit,
        SupportsPushDownAggregates {
  private final LanceTable table;
  private final int batchSize;
  private StructType columns;
  private List<Predicate> pushed = List.of();
  private String filter;
  private Integer limit;
  private boolean counting;

  LanceScanBuilder(LanceTable table, CaseInsensitiveStringMap options) {
    this.table = table;
    TableOptions.checkRead(options, table.writeInput().byPath());
    batchSize = TableOptions.batchSize(options);
    columns = table.struct();
  }

  @Override
  public void pruneColumns(StructType required) {
    if (!counting) {
      columns = required;
    }
  }

  @Override
  public Predicate[] pushPredicates(Predicate[] predicates) {
    FilterText text = table.filterText();
    List<Predicate> exact =
        Arrays.stream(predicates).filter(p -> text.translate(p).isPresent()).toList();
    filter = exact.isEmpty() ? null : text.translate(exact.toArray(Predicate[]::new)).orElse(null);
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
    String shown = pushed.stream().map(Predicate::describe).collect(Collectors.joining(", "));
    return new LanceScan(
        new ScanQuery(table.snapshot(), columns.json(), filter, limit, counting, batchSize),
        shown,
        table.mode() == BlobMode.MATERIALIZE && table.hasBlobs());
  }
}
