package pennon.spark;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.analysis.NamespaceAlreadyExistsException;
import org.apache.spark.sql.catalyst.analysis.NoSuchNamespaceException;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.NonEmptyNamespaceException;
import org.apache.spark.sql.catalyst.analysis.TableAlreadyExistsException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.NamespaceConnection;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.VersionChoice;
import pennon.spark.catalog.LanceCatalog;
import pennon.spark.read.TableOptions;

/** A Spark catalog over a Lance namespace, of the {@code dir} or the {@code rest} kind. */
public final class PennonCatalog extends LanceCatalog implements SupportsNamespaces {
  /** Spark's name for the root namespace. */
  private static final String DEFAULT = "default";

  /** {@code table.branch_x} is the branch {@code x} of a table. */
  private static final String BRANCH = "branch_";

  private static final Set<String> OWN_KEYS =
      Set.of(
          "impl", "parent", "parent_delimiter", "single_level_ns", TableOptions.EXTERNAL_PREFIXES);

  private NamespaceConnection connection;
  private List<String> parent;
  private boolean singleLevel;
  private Boolean hasOwnDefault;

  @Override
  public void initialize(String catalog, CaseInsensitiveStringMap options) {
    super.initialize(catalog, options);
    String implementation = options.get("impl");
    if (implementation == null) {
      throw PennonException.invalid("set spark.sql.catalog." + catalog + ".impl to dir or rest");
    }
    Map<String, String> properties = new TreeMap<>(options.asCaseSensitiveMap());
    properties.keySet().removeIf(key -> OWN_KEYS.contains(key.toLowerCase(Locale.ROOT)));
    connection = new NamespaceConnection(implementation, properties);
    String delimiter = Pattern.quote(options.getOrDefault("parent_delimiter", "."));
    String path = options.getOrDefault("parent", "");
    parent = path.isEmpty() ? List.of() : List.of(path.split(delimiter));
    singleLevel = options.getBoolean("single_level_ns", false);
  }

  /** Empty if what the request names is not there. */
  private static <R> Optional<R> find(Request<R> request) {
    return unlessMissing(() -> Native.call(request));
  }

  /** False if what the request names is not there. */
  private static boolean drop(Request<Void> request) {
    return unlessMissing(
            () -> {
              Native.call(request);
              return true;
            })
        .isPresent();
  }

  private static <R> Optional<R> unlessMissing(Supplier<R> call) {
    try {
      return Optional.of(call.get());
    } catch (PennonException e) {
      if (e.isNotFound()) {
        return Optional.empty();
      }
      throw e;
    }
  }

  private static List<String> join(List<String> first, String... rest) {
    return Stream.concat(first.stream(), Arrays.stream(rest)).toList();
  }

  /** {@code default} is the root, unless there really is a namespace of that name. */
  private synchronized boolean isRoot(String[] namespace) {
    if (namespace.length != 1 || !namespace[0].equalsIgnoreCase(DEFAULT)) {
      return namespace.length == 0;
    }
    if (hasOwnDefault == null) {
      hasOwnDefault = !singleLevel && exists(join(parent, DEFAULT));
    }
    return !hasOwnDefault;
  }

  private boolean exists(List<String> namespace) {
    return Native.call(new Request.NamespaceExists(connection, namespace));
  }

  private List<String> id(String[] namespace) {
    List<String> given = isRoot(namespace) ? parent : join(parent, namespace);
    if (given.size() == parent.size() || SQLConf.get().caseSensitiveAnalysis() || exists(given)) {
      return given;
    }
    List<String> id = parent;
    for (String name : namespace) {
      id = join(id, spelling(name, new Request.ListNamespaces(connection, id)));
    }
    return id;
  }

  private List<String> id(Identifier table) {
    List<String> namespace = id(table.namespace());
    List<String> given = join(namespace, table.name());
    if (SQLConf.get().caseSensitiveAnalysis()
        || find(new Request.LocateTable(connection, given)).isPresent()) {
      return given;
    }
    return join(namespace, spelling(table.name(), new Request.ListTables(connection, namespace)));
  }

  /** A name as it is listed, in whatever case; or as it is given, if it is not. */
  private static String spelling(String name, Request<List<String>> listing) {
    List<String> alike =
        find(listing).orElse(List.of()).stream().filter(name::equalsIgnoreCase).toList();
    if (alike.size() > 1 && !alike.contains(name)) {
      throw PennonException.invalid(name + " may be any of " + alike + "; spell it as one of them");
    }
    return alike.size() == 1 ? alike.get(0) : name;
  }

  @Override
  protected Optional<Location> locate(Identifier table) {
    List<String> given =
        join(isRoot(table.namespace()) ? parent : join(parent, table.namespace()), table.name());
    return find(new Request.LocateTable(connection, given))
        .or(
            () ->
                Optional.of(id(table))
                    .filter(id -> !id.equals(given))
                    .flatMap(id -> find(new Request.LocateTable(connection, id))))
        .or(() -> locateBranch(table));
  }

  private Optional<Location> locateBranch(Identifier name) {
    String[] path = name.namespace();
    if (path.length == 0 || !name.name().startsWith(BRANCH)) {
      return Optional.empty();
    }
    var branch =
        new VersionChoice.Branch(
            name.name().substring(BRANCH.length()), new VersionChoice.Latest());
    return locate(Identifier.of(Arrays.copyOf(path, path.length - 1), path[path.length - 1]))
        .flatMap(
            table -> unlessMissing(() -> Snapshot.describe(table, branch)).flatMap(found -> found))
        .map(found -> found.snapshot().location());
  }

  @Override
  protected Location reserve(Identifier table, Definition definition)
      throws NoSuchNamespaceException {
    if (definition.properties().containsKey(TableCatalog.PROP_LOCATION)) {
      throw PennonException.unsupported(
          "the namespace decides a table's location; for one elsewhere, use pennon.`path` or a name in spark_catalog");
    }
    return find(new Request.DeclareTable(connection, id(table)))
        .orElseThrow(() -> new NoSuchNamespaceException(table.namespace()));
  }

  /** A bare new name stays in the table's namespace. One that only changes case is free. */
  @Override
  public void renameTable(Identifier from, Identifier to)
      throws NoSuchTableException, TableAlreadyExistsException {
    String[] namespace = to.namespace().length == 0 ? from.namespace() : to.namespace();
    if (namespace.length > 0
        && namespace[0].equalsIgnoreCase(name())
        && !namespaceExists(namespace)) {
      namespace = Arrays.copyOfRange(namespace, 1, namespace.length);
    }
    Identifier target = Identifier.of(namespace, to.name());
    List<String> id = id(from);
    if (find(new Request.LocateTable(connection, id)).isEmpty()) {
      throw new NoSuchTableException(from);
    } else if (tableExists(target) && !id(target).equals(id)) {
      throw new TableAlreadyExistsException(target);
    }
    Native.call(new Request.RenameTable(connection, id, join(id(namespace), to.name())));
  }

  @Override
  public String[] defaultNamespace() {
    return new String[] {DEFAULT};
  }

  /** Leaves out names that were declared by a create that failed, or is still running. */
  @Override
  public Identifier[] listTables(String[] namespace) throws NoSuchNamespaceException {
    return declared(namespace).parallelStream()
        .filter(this::tableExists)
        .toArray(Identifier[]::new);
  }

  private List<Identifier> declared(String[] namespace) throws NoSuchNamespaceException {
    return find(new Request.ListTables(connection, id(namespace)))
        .orElseThrow(() -> new NoSuchNamespaceException(namespace))
        .stream()
        .map(table -> Identifier.of(namespace, table))
        .toList();
  }

  private Stream<String> childNames(String[] namespace) throws NoSuchNamespaceException {
    return find(new Request.ListNamespaces(connection, id(namespace)))
        .orElseThrow(() -> new NoSuchNamespaceException(namespace))
        .stream();
  }

  @Override
  public boolean dropTable(Identifier table) {
    boolean dropped = drop(new Request.DropTable(connection, id(table)));
    if (!dropped && locateBranch(table).isPresent()) {
      throw PennonException.invalid(table + " is a branch; use ALTER TABLE ... DROP BRANCH");
    }
    return dropped;
  }

  @Override
  public boolean purgeTable(Identifier table) {
    return dropTable(table);
  }

  @Override
  public String[][] listNamespaces() throws NoSuchNamespaceException {
    Stream<String> children = singleLevel ? Stream.of() : childNames(new String[0]);
    return Stream.concat(Stream.of(DEFAULT), children)
        .distinct()
        .map(child -> new String[] {child})
        .toArray(String[][]::new);
  }

  @Override
  public String[][] listNamespaces(String[] namespace) throws NoSuchNamespaceException {
    if (isRoot(namespace)) {
      return namespace.length == 0 ? listNamespaces() : new String[0][];
    }
    return childNames(namespace)
        .map(child -> join(List.of(namespace), child).toArray(String[]::new))
        .toArray(String[][]::new);
  }

  @Override
  public boolean namespaceExists(String[] namespace) {
    return isRoot(namespace) || !singleLevel && exists(id(namespace));
  }

  @Override
  public Map<String, String> loadNamespaceMetadata(String[] namespace)
      throws NoSuchNamespaceException {
    Map<String, String> metadata = new TreeMap<>();
    if (!isRoot(namespace)) {
      metadata.putAll(
          find(new Request.DescribeNamespace(connection, id(namespace)))
              .orElseThrow(() -> new NoSuchNamespaceException(namespace)));
    }
    return metadata;
  }

  @Override
  public void createNamespace(String[] namespace, Map<String, String> metadata)
      throws NamespaceAlreadyExistsException {
    if (namespaceExists(namespace)) {
      throw new NamespaceAlreadyExistsException(namespace);
    }
    if (singleLevel || metadata.containsKey(SupportsNamespaces.PROP_LOCATION)) {
      throw PennonException.unsupported(
          singleLevel
              ? "a catalog with single_level_ns has only the namespace default"
              : "a namespace cannot be given a location");
    }
    Native.call(new Request.CreateNamespace(connection, id(namespace), metadata));
  }

  @Override
  public void alterNamespace(String[] namespace, NamespaceChange... changes) {
    throw PennonException.unsupported("a namespace's properties cannot be changed");
  }

  @Override
  public boolean dropNamespace(String[] namespace, boolean cascade)
      throws NoSuchNamespaceException, NonEmptyNamespaceException {
    if (isRoot(namespace)) {
      throw PennonException.invalid("the root namespace cannot be dropped");
    }
    List<Identifier> tables = declared(namespace);
    String[][] children = listNamespaces(namespace);
    if (!cascade && tables.size() + children.length > 0) {
      throw new NonEmptyNamespaceException(namespace);
    }
    tables.forEach(this::dropTable);
    for (String[] child : children) {
      dropNamespace(child, true);
    }
    return drop(new Request.DropNamespace(connection, id(namespace)));
  }
}
