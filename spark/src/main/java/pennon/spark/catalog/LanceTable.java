package pennon.spark.catalog;

import java.util.Arrays;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.WeakHashMap;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.MetadataColumn;
import org.apache.spark.sql.connector.catalog.SupportsDeleteV2;
import org.apache.spark.sql.connector.catalog.SupportsMetadataColumns;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsRowLevelOperations;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperation;
import org.apache.spark.sql.connector.write.RowLevelOperationBuilder;
import org.apache.spark.sql.connector.write.RowLevelOperationInfo;
import org.apache.spark.sql.connector.write.SupportsDynamicOverwrite;
import org.apache.spark.sql.connector.write.SupportsOverwriteV2;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.PennonException;
import pennon.spark.bridge.Condition;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.BlobMode;
import pennon.spark.read.LanceScanBuilder;
import pennon.spark.read.PushableFilters;
import pennon.spark.read.RowNumber;
import pennon.spark.read.TableOptions;
import pennon.spark.versions.SparkVersions;
import pennon.spark.write.LanceWrite;
import pennon.spark.write.NewTable;
import pennon.spark.write.RowChange;
import pennon.spark.write.WritableTable;

/** One version of a Lance table, as Spark reads, writes to and changes it. */
public record LanceTable(
    String name, Snapshot.Description description, Loading loading, WriteInput writeInput)
    implements SupportsRead,
        WritableTable,
        SupportsMetadataColumns,
        SupportsDeleteV2,
        SupportsRowLevelOperations {

  /**
   * How the table takes rows.
   *
   * @param columns the columns that Spark fits a query to; null while it takes them as they come
   * @param sources the tables from which blobs may be copied
   * @param assigned the columns that an UPDATE or a MERGE sets; null if that is not known
   */
  public record WriteInput(StructType columns, List<Snapshot> sources, List<String> assigned) {}

  /** The name of the format in Spark. */
  public static final String PROVIDER = "pennon";

  private static final Set<SparkSession> FITTING =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  /** Says that a session has the rules that give a table its columns for each write. */
  public static void fitWritesIn(SparkSession session) {
    FITTING.add(session);
  }

  /**
   * Unaided, Spark cannot fit a query to a blob's several forms, nor to columns that are to be
   * added.
   */
  static LanceTable of(String name, Snapshot.Description description, Loading loading) {
    boolean waits =
        BlobMode.DESCRIPTOR.isWithin(description.struct())
            || loading.access() == Loading.Access.TO_SAVE
            || FITTING.contains(SparkSession.active());
    return new LanceTable(
        name,
        description,
        loading,
        new WriteInput(waits ? null : description.struct(), List.of(), null));
  }

  /** Before 4.3, Spark gives a catalog no options. This is the same table unless they say more. */
  public LanceTable loadedWith(CaseInsensitiveStringMap options) {
    Loading wanted = loading.with(options);
    if (wanted.equals(loading)) {
      return this;
    }
    return of(
        name,
        wanted.describe().orElseThrow(() -> PennonException.notFound(name + " is gone")),
        wanted);
  }

  public LanceTable taking(StructType columns, List<String> assigned) {
    return new LanceTable(
        name, description, loading, new WriteInput(columns, writeInput.sources(), assigned));
  }

  @Override
  public LanceTable copyingFrom(List<Snapshot> sources) {
    return new LanceTable(
        name,
        description,
        loading,
        new WriteInput(writeInput.columns(), sources, writeInput.assigned()));
  }

  public Snapshot snapshot() {
    return description.snapshot();
  }

  @Override
  public StructType struct() {
    return writeInput.columns() != null
        ? writeInput.columns()
        : (StructType) loading.mode().show(description.struct());
  }

  public boolean hasBlobs() {
    return BlobMode.DESCRIPTOR.isWithin(description.struct());
  }

  /** Whether an overwrite brings columns of its own. */
  public boolean isBeingSaved() {
    return loading.access() == Loading.Access.TO_SAVE;
  }

  private Optional<Condition> translate(Predicate[] predicates) {
    return new PushableFilters(description.struct(), description).translate(predicates);
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    return new MetadataColumn[] {RowNumber.ID, RowNumber.ADDRESS, RowNumber.FRAGMENT};
  }

  @Override
  public Map<String, String> properties() {
    Map<String, String> properties = new TreeMap<>(description.properties());
    properties.put(TableCatalog.PROP_PROVIDER, PROVIDER);
    properties.put(TableCatalog.PROP_LOCATION, snapshot().location().uri());
    if (loading.access() == Loading.Access.BY_NAME) {
      properties.put(TableCatalog.PROP_IS_MANAGED_LOCATION, "true");
    }
    return properties;
  }

  @Override
  public Set<TableCapability> capabilities() {
    Set<TableCapability> capabilities =
        EnumSet.of(
            TableCapability.BATCH_READ,
            TableCapability.MICRO_BATCH_READ,
            TableCapability.BATCH_WRITE,
            TableCapability.STREAMING_WRITE,
            TableCapability.TRUNCATE,
            TableCapability.OVERWRITE_BY_FILTER,
            TableCapability.OVERWRITE_DYNAMIC);
    SparkVersions.capability("AUTOMATIC_SCHEMA_EVOLUTION").ifPresent(capabilities::add);
    if (writeInput.columns() == null) {
      capabilities.add(TableCapability.ACCEPT_ANY_SCHEMA);
    }
    return capabilities;
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    TableOptions.checkRead(options, loading.access() != Loading.Access.BY_NAME);
    LanceTable table = loadedLike(options);
    boolean materializing = table.loading.mode() == BlobMode.MATERIALIZE && hasBlobs();
    return new LanceScanBuilder(table.description, struct(), materializing, options);
  }

  /** With options that come once Spark has taken the table's columns. */
  public LanceTable loadedLike(CaseInsensitiveStringMap options) {
    LanceTable table = loadedWith(options);
    if (table != this && !table.struct().equals(struct())) {
      throw PennonException.unsupported(
          "these options change the columns of "
              + name
              + ", which this Spark allows only in spark.read.option(...).table(...), with spark.sql.extensions=pennon.spark.PennonExtensions");
    }
    return table;
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    TableOptions.checkWrite(info.options());
    LanceTable table = loadedWith(info.options());
    return new Writes(table, info);
  }

  private WriteTarget target(WriteTarget.Mode mode) {
    return new WriteTarget(snapshot().location(), mode, snapshot(), null, Map.of());
  }

  private static final class Writes implements SupportsOverwriteV2, SupportsDynamicOverwrite {
    private final LanceTable table;
    private final LogicalWriteInfo info;
    private WriteTarget.Mode mode = new WriteTarget.Mode.Append();

    Writes(LanceTable table, LogicalWriteInfo info) {
      this.table = table;
      this.info = info;
    }

    @Override
    public WriteBuilder truncate() {
      if (table.isBeingSaved()) {
        NewTable anew =
            NewTable.saved(table.name, table.snapshot().location(), Optional.of(table.description));
        return ((SupportsTruncate)
                anew.copyingFrom(table.writeInput.sources()).newWriteBuilder(info))
            .truncate();
      }
      return overwriteDynamicPartitions();
    }

    /** The whole table is its one partition. */
    @Override
    public WriteBuilder overwriteDynamicPartitions() {
      mode = new WriteTarget.Mode.Overwrite();
      return this;
    }

    @Override
    public WriteBuilder overwrite(Predicate[] predicates) {
      Condition filter =
          table
              .translate(predicates)
              .orElseThrow(
                  () ->
                      PennonException.unsupported(
                          "an overwrite's condition must compare columns with literals, unlike "
                              + Arrays.toString(predicates)
                              + "; use MERGE, or DELETE and INSERT"));
      mode = new WriteTarget.Mode.OverwriteWhere(filter);
      return this;
    }

    @Override
    public Write build() {
      boolean unfitted =
          table.writeInput.columns() == null
              && table.hasBlobs()
              && !table.isBeingSaved()
              && !FITTING.contains(SparkSession.active());
      if (unfitted && !Arrays.equals(info.schema().fieldNames(), table.struct().fieldNames())) {
        throw PennonException.invalid(
            "to write to "
                + table.name
                + ", which has blobs, give all its columns by name and in order, or set "
                + "spark.sql.extensions=pennon.spark.PennonExtensions");
      }
      return LanceWrite.of(table.target(mode), info, table.writeInput.sources());
    }
  }

  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    return translate(predicates).isPresent();
  }

  @Override
  public void deleteWhere(Predicate[] predicates) {
    Native.call(new Request.DeleteWhere(snapshot(), translate(predicates).orElseThrow()));
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    boolean inPlace = hasBlobs() && info.command() != RowLevelOperation.Command.DELETE;
    WriteTarget target = target(new WriteTarget.Mode.EditRows(writeInput.assigned()));
    return () -> new RowChange(info.command(), this, target, writeInput.sources(), inPlace);
  }

  @Override
  public String toString() {
    return name;
  }
}
