package pennon.spark.sql;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.sql.AnalysisException;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.ResolvedIdentifier;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.catalyst.plans.logical.CreateTableAsSelect;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.TableSpec;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;
import pennon.spark.PennonException;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.TableOptions;
import pennon.spark.versions.DriverCommand;
import pennon.spark.versions.Members;
import pennon.spark.versions.SparkVersions;

/**
 * CREATE TABLE in Spark's own catalog. With columns or a query it makes the Lance table; then it
 * names it.
 */
final class Registration extends DriverCommand {
  private static final long serialVersionUID = 1L;

  private final transient LogicalPlan statement;
  private final transient ResolvedIdentifier name;
  private final transient TableSpec spec;
  private final transient TableCatalog paths;
  private final transient Identifier path;

  Registration(
      LogicalPlan statement,
      ResolvedIdentifier name,
      TableSpec spec,
      TableCatalog paths,
      Identifier path) {
    super(new StructType());
    this.statement = statement;
    this.name = name;
    this.spec = spec;
    this.paths = paths;
    this.path = path;
  }

  @Override
  protected List<Row> execute(SparkSession session) {
    try {
      register(session, (TableCatalog) name.catalog(), name.identifier());
    } catch (AnalysisException e) {
      Platform.throwException(e);
    }
    return List.of();
  }

  @SuppressWarnings("deprecation") // The one form that every version has.
  private void register(SparkSession session, TableCatalog catalog, Identifier table)
      throws AnalysisException {
    if (catalog.tableExists(table)) {
      if (Members.<Boolean>get(statement, "ignoreIfExists")) {
        return;
      }
      throw new TableAlreadyExistsException(table);
    } else if (catalog instanceof SupportsNamespaces own
        && !own.namespaceExists(table.namespace())) {
      throw new NoSuchNamespaceException(table.namespace());
    }
    StructType columns = Members.get(statement, "tableSchema");
    if (statement instanceof CreateTableAsSelect
        || !paths.tableExists(path) && columns.size() > 0) {
      var atPath = Members.with(Members.with(name, "catalog", paths), "identifier", path);
      SparkVersions.execute(
          session, Members.with(Members.with(statement, "name", atPath), "ignoreIfExists", false));
    } else {
      checkDescribes((LanceTable) paths.loadTable(path), columns);
    }
    Map<String, String> properties =
        new HashMap<>(
            Map.of(
                TableCatalog.PROP_PROVIDER,
                LanceTable.PROVIDER,
                TableCatalog.PROP_LOCATION,
                path.name()));
    spec.options()
        .foreach(
            entry ->
                isForReading(entry._1())
                    ? properties.put(TableCatalog.OPTION_PREFIX + entry._1(), entry._2())
                    : null);
    catalog.createTable(table, new StructType(), new Transform[0], properties);
  }

  private static boolean isForReading(String option) {
    return option.startsWith(TableOptions.STORAGE) || TableOptions.OF_LOADING.contains(option);
  }

  /** What a statement says of a table that is there must be true of it. */
  private void checkDescribes(LanceTable table, StructType columns) {
    if (columns.size() > 0
        && !DataType.equalsIgnoreNullability(columns, table.description().struct())) {
      throw PennonException.invalid(
          "the table at "
              + path.name()
              + " has the columns "
              + table.struct().toDDL()
              + "; give those, or none");
    } else if (!Members.items(statement, "partitioning").isEmpty()) {
      throw PennonException.unsupported("Lance tables are not partitioned, bucketed or clustered");
    }
    Map<String, String> given = new TreeMap<>();
    spec.properties().foreach(entry -> given.put(entry._1(), entry._2()));
    spec.options()
        .foreach(entry -> isForReading(entry._1()) ? null : given.put(entry._1(), entry._2()));
    spec.comment().foreach(comment -> given.put(TableCatalog.PROP_COMMENT, comment));
    given.entrySet().removeAll(table.properties().entrySet());
    if (!given.isEmpty()) {
      throw PennonException.invalid(
          "the table at "
              + path.name()
              + " exists, and does not have the properties "
              + given.keySet()
              + "; set them with ALTER TABLE");
    }
  }
}
