package pennon.spark.catalog;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.StagingTableCatalog;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.TableContext;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.connector.catalog.TimeTravel;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.VersionChoice;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.BlobMode;
import pennon.spark.read.TableOptions;
import pennon.spark.write.NewTable;

/** What catalogs by name and by path share: all but how an identifier leads to a location. */
public abstract class LanceCatalog implements StagingTableCatalog {
  /** What Spark adds to a new table's properties, and a Lance table has no use for. */
  private static final Set<String> SPARKS_OWN =
      Set.of(PROP_LOCATION, PROP_OWNER, PROP_PROVIDER, PROP_EXTERNAL, PROP_TABLE_TYPE);

  private String name;
  private List<String> externalPrefixes;

  /** Where the table is or would be; empty if it has no place yet. */
  protected abstract Optional<Location> locate(Identifier table);

  /** Gives a place to a table that is about to be created. */
  protected abstract Location reserve(Identifier table, TableInfo info)
      throws NoSuchNamespaceException;

  /** The table at a location that {@link #locate} gave. */
  protected abstract Table open(
      Identifier table,
      Location location,
      Optional<Snapshot.Description> found,
      BlobMode mode,
      Set<TableWritePrivilege> privileges)
      throws NoSuchTableException;

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    name = catalog;
    externalPrefixes = TableOptions.externalPrefixes(options);
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Set<String> tableStateOptionKeys() {
    return TableOptions.OF_LOADING;
  }

  @Override
  public Table loadTable(Identifier table, TableContext context, CaseInsensitiveStringMap options)
      throws NoSuchTableException {
    Location place = locate(table).orElseThrow(() -> new NoSuchTableException(table));
    // A limit set on the catalog is not for a query to lift.
    List<String> prefixes =
        externalPrefixes != null ? externalPrefixes : TableOptions.externalPrefixes(options);
    Location location = new Location(place.uri(), place.storage(), prefixes);
    var found = Snapshot.describe(location, TableOptions.at(context, options));
    return open(table, location, found, BlobMode.of(options), context.writePrivileges());
  }

  private Table load(Identifier table, TimeTravel travel, Set<TableWritePrivilege> privileges)
      throws NoSuchTableException {
    return loadTable(table, new TableContext(travel, privileges), CaseInsensitiveStringMap.empty());
  }

  @Override
  public Table loadTable(Identifier table) throws NoSuchTableException {
    return load(table, null, Set.of());
  }

  @Override
  public Table loadTable(Identifier table, Set<TableWritePrivilege> privileges)
      throws NoSuchTableException {
    return load(table, null, privileges);
  }

  @Override
  public Table loadTable(Identifier table, String version) throws NoSuchTableException {
    return load(table, new TimeTravel.AsOfVersion(version), Set.of());
  }

  @Override
  public Table loadTable(Identifier table, long micros) throws NoSuchTableException {
    return load(table, new TimeTravel.AsOfTimestamp(micros), Set.of());
  }

  private Optional<Snapshot.Description> latest(Identifier table) {
    return locate(table)
        .flatMap(location -> Snapshot.describe(location, new VersionChoice.Latest()));
  }

  /** A table that cannot be read still exists, so that it is listed and can be dropped. */
  @Override
  public boolean tableExists(Identifier table) {
    try {
      return latest(table).isPresent();
    } catch (PennonException e) {
      if (e.isUnreadable()) {
        return true;
      }
      throw e;
    }
  }

  @Override
  public Table createTable(Identifier table, TableInfo info)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    try {
      stageCreate(table, info).commitStagedChanges();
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
  public StagedTable stageCreate(Identifier table, TableInfo info)
      throws TableAlreadyExistsException, NoSuchNamespaceException {
    if (tableExists(table)) {
      throw new TableAlreadyExistsException(table);
    }
    return stage(table, info, null);
  }

  @Override
  public StagedTable stageReplace(Identifier table, TableInfo info)
      throws NoSuchTableException, NoSuchNamespaceException {
    var replaced = latest(table).orElseThrow(() -> new NoSuchTableException(table));
    return stage(table, info, replaced.snapshot());
  }

  @Override
  public StagedTable stageCreateOrReplace(Identifier table, TableInfo info)
      throws NoSuchNamespaceException {
    return stage(table, info, latest(table).map(Snapshot.Description::snapshot).orElse(null));
  }

  private StagedTable stage(Identifier table, TableInfo info, Snapshot replaced)
      throws NoSuchNamespaceException {
    if (info.partitions().length > 0) {
      throw PennonException.unsupported("Lance tables are not partitioned, bucketed or clustered");
    }
    Map<String, String> properties = new HashMap<>(info.properties());
    properties.keySet().removeIf(key -> SPARKS_OWN.contains(key) || key.startsWith(OPTION_PREFIX));
    String schema = info.schema().json();
    Native.call(new Request.CheckSchema(schema, properties));
    Location location = replaced == null ? reserve(table, info) : replaced.location();
    var mode = replaced == null ? WriteTarget.Mode.CREATE : WriteTarget.Mode.OVERWRITE;
    return NewTable.staged(
        table.toString(), new WriteTarget(location, mode, replaced, schema, properties));
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) throws NoSuchTableException {
    TableChanges.apply(
        latest(table).orElseThrow(() -> new NoSuchTableException(table)).snapshot(), changes);
    return loadTable(table);
  }

  @Override
  public void renameTable(Identifier from, Identifier to) {
    throw PennonException.unsupported("renaming a table is not supported");
  }
}
