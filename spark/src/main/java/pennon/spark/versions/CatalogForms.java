package pennon.spark.versions;

import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableContext;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.connector.catalog.TimeTravel;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;

/**
 * The forms in which the versions of Spark ask a catalog to load and to create a table, as one
 * each.
 */
@SuppressWarnings("deprecation") // Spark 3.5 requires the forms that take a StructType.
public abstract class CatalogForms implements StagingTableCatalog {
  /**
   * What Spark says of a table that it loads. Only 4.3 gives the last two.
   *
   * @param version of VERSION AS OF, or null
   * @param micros of TIMESTAMP AS OF, or null
   */
  public record Wanted(
      String version, Long micros, CaseInsensitiveStringMap options, boolean onlyAppends) {}

  public record Definition(
      StructType columns, boolean isPartitioned, Map<String, String> properties) {}

  protected abstract Table load(Identifier table, Wanted wanted) throws NoSuchTableException;

  /** It replaces a table that is there only if that is allowed. */
  protected abstract StagedTable stage(Identifier table, Definition definition, boolean mayReplace)
      throws NoSuchNamespaceException;

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    return load(table, new Wanted(null, null, CaseInsensitiveStringMap.empty(), false));
  }

  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    return load(table, new Wanted(version, null, CaseInsensitiveStringMap.empty(), false));
  }

  @Override
  public Table loadTable(Identifier table, long micros) throws NoSuchTableException {
    return load(table, new Wanted(null, micros, CaseInsensitiveStringMap.empty(), false));
  }

  @Override
  public Table loadTable(Identifier table, TableContext context, CaseInsensitiveStringMap options)
      throws NoSuchTableException {
    Object travel = context.timeTravel().orElse(null);
    return load(
        table,
        new Wanted(
            travel instanceof TimeTravel.AsOfVersion it ? it.version() : null,
            travel instanceof TimeTravel.AsOfTimestamp it ? it.micros() : null,
            options,
            context.writePrivileges().equals(Set.of(TableWritePrivilege.INSERT))));
  }

  @Override
  public Table createTable(
      Identifier table, StructType columns, Transform[] partitions, Map<String, String> properties)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    try {
      stageCreate(table, columns, partitions, properties).commitStagedChanges();
    } catch (PennonException e) {
      if (e.isAlreadyExists()) {
        throw new TableAlreadyExistsException(table);
      }
      throw e;
    }
    // Spark loads the table itself if it wants it.
    return null;
  }

  @Override
  public StagedTable stageCreate(
      Identifier table, StructType columns, Transform[] partitions, Map<String, String> properties)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    if (tableExists(table)) {
      throw new TableAlreadyExistsException(table);
    }
    return stage(table, new Definition(columns, partitions.length > 0, properties), false);
  }

  @Override
  public StagedTable stageReplace(
      Identifier table, StructType columns, Transform[] partitions, Map<String, String> properties)
      throws NoSuchTableException, NoSuchNamespaceException {
    if (!tableExists(table)) {
      throw new NoSuchTableException(table);
    }
    return stageCreateOrReplace(table, columns, partitions, properties);
  }

  @Override
  public StagedTable stageCreateOrReplace(
      Identifier table, StructType columns, Transform[] partitions, Map<String, String> properties)
      throws NoSuchNamespaceException {
    return stage(table, new Definition(columns, partitions.length > 0, properties), true);
  }
}
