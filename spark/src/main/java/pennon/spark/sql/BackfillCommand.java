package pennon.spark.sql;

import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.AppendData;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.IntegralType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.blob.BlobForms;
import pennon.spark.blob.BlobPlans;
import pennon.spark.bridge.Snapshot;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.NamedTables;
import pennon.spark.read.RowNumber;
import pennon.spark.versions.DriverCommand;
import pennon.spark.versions.Members;
import pennon.spark.versions.SparkVersions;
import pennon.spark.versions.Trees;
import pennon.spark.write.Backfill;

/**
 * {@code ADD COLUMNS ... FROM} and {@code UPDATE COLUMNS ... FROM}: a write of a view's rows to a
 * {@link Backfill}.
 */
final class BackfillCommand extends DriverCommand {
  private static final long serialVersionUID = 1L;

  private final String name;
  private final List<String> columns;
  private final String view;
  private final boolean adds;

  BackfillCommand(String name, List<String> columns, String view, boolean adds) {
    super(new StructType());
    this.name = name;
    this.columns = columns;
    this.view = view;
    this.adds = adds;
  }

  @Override
  protected List<Row> execute(SparkSession session) {
    Dataset<Row> rows = session.table(view);
    LanceTable table = NamedTables.require(session, name);
    String address = RowNumber.ADDRESS.name();
    DataType type = BlobForms.match(rows.schema(), address, 0, true);
    if (!(type instanceof IntegralType)) {
      throw PennonException.invalid(
          view + " must have the table's " + address + ", to say which row each value is for");
    }
    String values =
        spelt(table).stream()
            .map(Words::quoted)
            .map(it -> it + " AS " + it)
            .collect(Collectors.joining(", "));
    String[] parts = {
      "bigint(%1$s) AS %1$s".formatted(address),
      "int(shiftright(bigint(%s), 32)) AS %s".formatted(address, RowNumber.FRAGMENT.name()),
      "struct(" + values + ") AS new_values"
    };
    LogicalPlan query =
        rows.where(address + " IS NOT NULL").selectExpr(parts).queryExecution().analyzed();
    List<Snapshot> sources =
        BlobPlans.tablesOf(query).map(Snapshot.Description::snapshot).distinct().toList();
    LogicalPlan target =
        Trees.relation(new Backfill(table.name(), table.snapshot(), adds, sources));
    SparkVersions.execute(session, Members.call(AppendData.class, "byName", target, query));
    session.catalog().refreshTable(name);
    return List.of();
  }

  /** The names, in the case that the table has for them. */
  private List<String> spelt(LanceTable table) {
    List<StructField> own = List.of(table.struct().fields());
    Set<String> seen = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    for (String column : columns) {
      if (!seen.add(column)) {
        throw PennonException.invalid("the column " + column + " is named twice");
      } else if (adds && own.stream().anyMatch(it -> it.name().equalsIgnoreCase(column))) {
        throw PennonException.invalid(
            table + " has a column " + column + " already; use UPDATE COLUMNS");
      }
    }
    return adds
        ? columns
        : columns.stream().map(it -> NamedTables.column(table, own, it).name()).toList();
  }
}
