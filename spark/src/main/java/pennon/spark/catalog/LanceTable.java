package pennon.spark.catalog;

import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.spark.sql.connector.catalog.CatalogV2Util;
import org.apache.spark.sql.connector.catalog.Column;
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
import pennon.spark.write.LanceWrite;
import pennon.spark.write.RowDeletion;
import pennon.spark.write.WritableTable;

/** One version of a Lance table, as Spark reads, appends to, overwrites and deletes from it. */
public record LanceTable(
    String name, Snapshot.Description description, BlobMode mode, WriteInput writeInput)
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
   */
  public record WriteInput(StructType columns, boolean byPath, List<Snapshot> sources) {}

  /** The name of the format in Spark. */
  public static final String PROVIDER = "pennon";

  /** A blob can be written in several forms, so Spark cannot fit a query to its column unaided. */
  public static LanceTable of(
      String name, Snapshot.Description description, BlobMode mode, boolean byPath) {
    StructType struct = description.struct();
    StructType columns = BlobMode.DESCRIPTOR.isWithin(struct) ? null : struct;
    return new LanceTable(name, description, mode, new WriteInput(columns, byPath, List.of()));
  }

  public LanceTable taking(StructType columns) {
    return new LanceTable(
        name,
        description,
        mode,
        new WriteInput(columns, writeInput.byPath(), writeInput.sources()));
  }

  @Override
  public LanceTable copyingFrom(List<Snapshot> sources) {
    return new LanceTable(
        name,
        description,
        mode,
        new WriteInput(writeInput.columns(), writeInput.byPath(), sources));
  }

  public Snapshot snapshot() {
    return description.snapshot();
  }

  StructType struct() {
    return writeInput.columns() != null
        ? writeInput.columns()
        : (StructType) mode.show(description.struct());
  }

  public boolean hasBlobs() {
    return BlobMode.DESCRIPTOR.isWithin(description.struct());
  }

  private PushableFilters pushable() {
    return new PushableFilters(struct(), description);
  }

  @Override
  public Column[] columns() {
    return CatalogV2Util.structTypeToV2Columns(struct(), false);
  }

  @Override
  public MetadataColumn[] metadataColumns() {
    return new MetadataColumn[] {RowNumber.ID, RowNumber.ADDRESS};
  }

  @Override
  public Map<String, String> properties() {
    Map<String, String> properties = new TreeMap<>(description.properties());
    properties.put(TableCatalog.PROP_PROVIDER, PROVIDER);
    properties.put(TableCatalog.PROP_LOCATION, snapshot().location().uri());
    return properties;
  }

  @Override
  public Set<TableCapability> capabilities() {
    Set<TableCapability> capabilities =
        EnumSet.of(
            TableCapability.BATCH_READ, TableCapability.BATCH_WRITE, TableCapability.TRUNCATE);
    if (writeInput.columns() == null) {
      capabilities.add(TableCapability.ACCEPT_ANY_SCHEMA);
    }
    return capabilities;
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    TableOptions.checkRead(options, writeInput.byPath());
    boolean materializing = mode == BlobMode.MATERIALIZE && hasBlobs();
    return new LanceScanBuilder(snapshot(), struct(), pushable(), materializing, options);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    boolean unfitted = writeInput.columns() == null && !writeInput.byPath();
    if (unfitted && !Arrays.equals(info.schema().fieldNames(), struct().fieldNames())) {
      throw PennonException.invalid(
          "to write to "
              + name
              + ", which has blobs, give all its columns by name and in order, or set "
              + "spark.sql.extensions=pennon.spark.PennonExtensions");
    }
    Map<String, String> settings = info.options().asCaseSensitiveMap();
    return new SupportsTruncate() {
      private WriteTarget.Mode how = WriteTarget.Mode.APPEND;

      @Override
      public WriteBuilder truncate() {
        how = WriteTarget.Mode.OVERWRITE;
        return this;
      }

      @Override
      public Write build() {
        var target = new WriteTarget(snapshot().location(), how, snapshot(), null, Map.of());
        return new LanceWrite(
            target, info.schema(), settings, writeInput.sources(), LanceWrite::commit);
      }
    };
  }

  @Override
  public boolean canDeleteWhere(Predicate[] predicates) {
    return pushable().translate(predicates).isPresent();
  }

  @Override
  public void deleteWhere(Predicate[] predicates) {
    Condition filter = pushable().translate(predicates).orElseThrow();
    Native.call(new Request.DeleteWhere(snapshot(), filter));
  }

  @Override
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    if (info.command() != RowLevelOperation.Command.DELETE) {
      throw PennonException.unsupported(
          info.command() + " is not supported from Spark; use Pennon's Python or Rust library");
    }
    return () -> new RowDeletion(this, snapshot());
  }

  @Override
  public String toString() {
    return name;
  }
}
