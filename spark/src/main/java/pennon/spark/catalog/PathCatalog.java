package pennon.spark.catalog;

import java.io.File;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.bridge.Location;
import pennon.spark.read.TableOptions;
import pennon.spark.write.NewTable;

/**
 * The catalog behind {@code format("pennon")}, in which a table's name is its path. Spark offers
 * the save modes that create a table only to sources that have a catalog.
 */
public final class PathCatalog extends LanceCatalog {
  public static final String NAME = "pennon_paths";

  private record Options(Map<String, String> storage, Map<String, String> loading, boolean saves) {}

  private static final Options NONE = new Options(Map.of(), Map.of(), false);

  /**
   * By a key that stands in the identifier. Spark passes nothing else to a catalog, and it prints
   * identifiers.
   */
  private static final Map<String, Options> OPTIONS = new ConcurrentHashMap<>();

  private static final Map<Options, String> KEYS = new ConcurrentHashMap<>();

  /** Gives a session this catalog. */
  public static void install(SQLConf settings) {
    settings.setConfString("spark.sql.catalog." + NAME, PathCatalog.class.getName());
  }

  public static Identifier identify(String path, CaseInsensitiveStringMap given, boolean saves) {
    if (saves) {
      TableOptions.checkWrite(given);
    }
    var options = new Options(TableOptions.storage(given), TableOptions.ofLoading(given), saves);
    if (options.equals(NONE)) {
      return Identifier.of(new String[0], path);
    }
    String key = KEYS.computeIfAbsent(options, it -> UUID.randomUUID().toString());
    OPTIONS.put(key, options);
    return Identifier.of(new String[] {key}, path);
  }

  /** The identifier of a table that has been loaded by its path. */
  public static Identifier identify(LanceTable table) {
    Location location = table.snapshot().location();
    Map<String, String> options = new TreeMap<>();
    location.storage().forEach((key, value) -> options.put(TableOptions.STORAGE + key, value));
    return identify(location.uri(), new CaseInsensitiveStringMap(options), false);
  }

  private static Options options(Identifier table) {
    Options options = table.namespace().length == 0 ? NONE : OPTIONS.get(table.namespace()[0]);
    if (options == null) {
      throw PennonException.invalid("give the path alone, as in pennon.`/data/table.lance`");
    }
    return options;
  }

  private static Location location(Identifier table) {
    // Executors have working directories of their own.
    String path = table.name();
    boolean uri = path.matches("(?s)[A-Za-z][A-Za-z0-9+.-]+:/.*") || path.startsWith("~");
    return new Location(
        uri ? path : new File(path).getAbsolutePath(), options(table).storage(), null);
  }

  @Override
  protected Optional<Location> locate(Identifier table) {
    return Optional.of(location(table));
  }

  @Override
  protected Location reserve(Identifier table, Definition definition) {
    if (options(table).loading().containsKey(TableOptions.BRANCH)) {
      throw PennonException.notFound("there is no table at " + table.name() + ", and so no branch");
    }
    return location(table);
  }

  @Override
  protected Table load(Identifier table, Wanted wanted) throws NoSuchTableException {
    Options options = options(table);
    var access =
        options.saves() && !wanted.onlyAppends() ? Loading.Access.TO_SAVE : Loading.Access.BY_PATH;
    var loading =
        new Loading(location(table), false, travel(wanted), options.loading(), access)
            .with(wanted.options());
    var found = loading.describe();
    if (found.isPresent()) {
      return LanceTable.of(table.name(), found.get(), loading);
    } else if (options.saves()) {
      return NewTable.saved(table.name(), reserve(table, null), found);
    }
    throw new NoSuchTableException(table);
  }

  /** For a stream, or a table of Spark's own catalog, which must load before it can be dropped. */
  public static Table tableAt(String path, CaseInsensitiveStringMap options, boolean saves) {
    Identifier table = identify(path, options, saves);
    var loading = Loading.byPath(location(table), options, Loading.Access.BY_PATH);
    try {
      var found = loading.describe();
      if (found.isEmpty() && saves && !options.containsKey(TableOptions.BRANCH)) {
        return NewTable.saved(path, location(table), found);
      }
      return LanceTable.of(
          path,
          found.orElseThrow(() -> PennonException.notFound("there is no table at " + path)),
          loading);
    } catch (PennonException e) {
      return new UnusableTable(path, e);
    }
  }

  @Override
  public Identifier[] listTables(String[] namespace) {
    return new Identifier[0];
  }

  @Override
  public boolean dropTable(Identifier table) {
    throw PennonException.unsupported("a table that is addressed by path cannot be dropped");
  }

  @Override
  public void renameTable(Identifier from, Identifier to) {
    throw PennonException.unsupported("a table that is addressed by path cannot be renamed");
  }
}
