package pennon.spark.catalog;

import java.io.File;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.catalog.TableWritePrivilege;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.BlobMode;
import pennon.spark.write.NewTable;
import scala.jdk.javaapi.CollectionConverters;

/**
 * The catalog behind {@code format("pennon")}, in which a table's name is its path. Spark offers
 * the save modes that create a table only to sources that have a catalog.
 */
public final class PathCatalog extends LanceCatalog {
  public static final String NAME = "pennon_paths";

  /**
   * Storage options by a key that stands in the identifier. Spark passes nothing else to a catalog,
   * and it prints identifiers.
   */
  private static final Map<String, Map<String, String>> STORAGE = new ConcurrentHashMap<>();

  private static final Map<Map<String, String>, String> KEYS = new ConcurrentHashMap<>();

  public static Identifier identify(String path, Map<String, String> storage) {
    if (storage.isEmpty()) {
      return Identifier.of(new String[0], path);
    }
    String key = KEYS.computeIfAbsent(storage, options -> UUID.randomUUID().toString());
    STORAGE.put(key, storage);
    return Identifier.of(new String[] {key}, path);
  }

  private static Location location(Identifier table) {
    String[] key = table.namespace();
    Map<String, String> storage = key.length == 0 ? Map.of() : STORAGE.get(key[0]);
    if (storage == null) {
      throw PennonException.invalid("give the path alone, as in " + NAME + ".`/data/table.lance`");
    }
    // Executors have working directories of their own.
    String path = table.name();
    boolean uri = path.matches("(?s)[A-Za-z][A-Za-z0-9+.-]+:/.*") || path.startsWith("~");
    return new Location(uri ? path : new File(path).getAbsolutePath(), storage, null);
  }

  @Override
  protected Optional<Location> locate(Identifier table) {
    return Optional.of(location(table));
  }

  @Override
  protected Location reserve(Identifier table, TableInfo info) {
    return location(table);
  }

  /** As with files, a save creates a table that is absent, and an overwrite brings its columns. */
  @Override
  protected Table open(
      Identifier table,
      Location location,
      Optional<Snapshot.Description> found,
      BlobMode mode,
      Set<TableWritePrivilege> privileges)
      throws NoSuchTableException {
    boolean inserting = privileges.contains(TableWritePrivilege.INSERT);
    boolean overwriting = inserting && privileges.contains(TableWritePrivilege.DELETE);
    if (overwriting || inserting && found.isEmpty()) {
      return NewTable.saved(
          table.name(),
          new WriteTarget(
              location,
              overwriting ? WriteTarget.Mode.OVERWRITE : WriteTarget.Mode.APPEND,
              found.map(Snapshot.Description::snapshot).orElse(null),
              found.map(Snapshot.Description::struct).orElse(new StructType()).json(),
              Map.of()));
    }
    var description =
        found.orElseThrow(
            () ->
                new NoSuchTableException(
                    CollectionConverters.asScala(List.of(table.name())).toList()));
    return LanceTable.of(table.name(), description, mode, true);
  }

  @Override
  public Identifier[] listTables(String[] namespace) {
    return new Identifier[0];
  }

  @Override
  public boolean dropTable(Identifier table) {
    throw PennonException.unsupported("a table that is addressed by path cannot be dropped");
  }
}
