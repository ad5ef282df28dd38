package pennon.spark.catalog;

import java.util.List;
import java.util.Optional;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.SubqueryAlias;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructField;
import pennon.spark.PennonException;

/** Finds tables and columns by the names that a statement gives them, as Spark would. */
public final class NamedTables {
  private NamedTables() {}

  /** Empty if it is a view, or a table of another format. */
  public static Optional<LanceTable> find(SparkSession session, String name) {
    LogicalPlan plan = session.table(name).queryExecution().analyzed();
    while (plan instanceof SubqueryAlias alias) {
      plan = alias.child();
    }
    Table table = plan instanceof DataSourceV2Relation relation ? relation.table() : null;
    return table instanceof LanceTable lance ? Optional.of(lance) : Optional.empty();
  }

  public static LanceTable require(SparkSession session, String name) {
    return find(session, name)
        .orElseThrow(
            () ->
                PennonException.invalid(
                    name + " is not a Lance table; name one in a catalog, or as pennon.`path`"));
  }

  public static StructField column(LanceTable table, List<StructField> among, String name) {
    boolean exact =
        SQLConf.get().caseSensitiveAnalysis()
            || among.stream().anyMatch(it -> it.name().equals(name));
    return among.stream()
        .filter(it -> exact ? it.name().equals(name) : it.name().equalsIgnoreCase(name))
        .findFirst()
        .orElseThrow(() -> PennonException.invalid(table + " has no column " + name));
  }
}
