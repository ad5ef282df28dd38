package pennon.spark.catalog;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.VersionChoice;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.TableOptions;
import pennon.spark.versions.CatalogForms;
import pennon.spark.versions.SparkVersions;
import pennon.spark.write.NewTable;

/** What catalogs by name and by path share: all but how an identifier leads to a location. */
public abstract class LanceCatalog extends CatalogForms {
  /** What Spark adds to a new table's properties, and a Lance table has no use for. */
  private static final Set<String> SPARKS_OWN =
      Set.of(
          PROP_LOCATION,
          PROP_OWNER,
          PROP_PROVIDER,
          PROP_EXTERNAL,
          PROP_TABLE_TYPE,
          PROP_IS_MANAGED_LOCATION);

  private String name;
  private List<String> externalPrefixes;

  /** Where the table is or would be; empty if it has no place yet. */
  protected abstract Optional<Location> locate(Identifier table);

  /** Gives a place to a table that is about to be created. */
  protected abstract Location reserve(Identifier table, Definition definition)
      throws NoSuchNamespaceException;

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    SparkVersions.check();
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

  static VersionChoice travel(Wanted wanted) {
    if (wanted.micros() != null) {
      return new VersionChoice.Time(wanted.micros());
    }
    return wanted.version() == null ? null : VersionChoice.numberOrTag(wanted.version());
  }

  @Override
  protected Table load(Identifier table, Wanted wanted) throws NoSuchTableException {
    Location place = locate(table).orElseThrow(() -> new NoSuchTableException(table));
    var loading =
        new Loading(
            new Location(place.uri(), place.storage(), externalPrefixes),
            externalPrefixes != null,
            travel(wanted),
            TableOptions.ofLoading(wanted.options()),
            Loading.Access.BY_NAME);
    var description = loading.describe().orElseThrow(() -> new NoSuchTableException(table));
    return LanceTable.of(name + "." + table, description, loading);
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
  protected StagedTable stage(Identifier table, Definition definition, boolean mayReplace)
      throws NoSuchNamespaceException {
    if (definition.isPartitioned()) {
      throw PennonException.unsupported("Lance tables are not partitioned, bucketed or clustered");
    }
    Map<String, String> properties = new HashMap<>(definition.properties());
    properties.keySet().removeIf(key -> SPARKS_OWN.contains(key) || key.startsWith(OPTION_PREFIX));
    String schema = definition.columns().json();
    Native.call(new Request.CheckSchema(schema, properties));
    Snapshot replaced =
        mayReplace ? latest(table).map(Snapshot.Description::snapshot).orElse(null) : null;
    Location location = replaced == null ? reserve(table, definition) : replaced.location();
    WriteTarget.Mode mode =
        replaced == null ? new WriteTarget.Mode.Create() : new WriteTarget.Mode.Overwrite();
    return NewTable.staged(
        table.toString(), new WriteTarget(location, mode, replaced, schema, properties));
  }

  @Override
  public Table alterTable(Identifier table, TableChange... changes) throws NoSuchTableException {
    TableChanges.apply(
        latest(table).orElseThrow(() -> new NoSuchTableException(table)).snapshot(), changes);
    return loadTable(table);
  }
}
