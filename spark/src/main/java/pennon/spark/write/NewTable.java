package pennon.spark.write;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.connector.catalog.CatalogV2Util;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.StagedTable;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.SupportsTruncate;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteJob;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.bridge.WrittenFragment;

/**
 * A table whose columns come with its rows: one to be created, or replaced. Its columns and rows
 * are committed together, so a job that fails leaves nothing, or the table as it was.
 */
public final class NewTable implements WritableTable, StagedTable {
  /** A finished job that waits for Spark to commit the staged table. */
  private record Finished(WriteJob job, List<WrittenFragment> fragments) {}

  /** Other metadata, such as MLlib's labels, describes the rows that are being replaced. */
  private static final List<String> INHERITED =
      List.of("arrow.fixed-size-list.size", "lance-encoding:blob-v2", "comment");

  private final String name;
  private final WriteTarget target;
  private final List<Snapshot> sources;

  /** Shared with copies, as Spark commits through the original. Null if nothing is staged. */
  private final List<Finished> staged;

  private NewTable(String name, WriteTarget target, List<Snapshot> sources, List<Finished> staged) {
    this.name = name;
    this.target = target;
    this.sources = sources;
    this.staged = staged;
  }

  /** For CREATE and REPLACE, with or without a query. */
  public static NewTable staged(String name, WriteTarget target) {
    return new NewTable(name, target, List.of(), new ArrayList<>());
  }

  /** For a DataFrame that is saved to a path; {@code target} has the columns that are there. */
  public static NewTable saved(String name, WriteTarget target) {
    return new NewTable(name, target, List.of(), null);
  }

  @Override
  public NewTable copyingFrom(List<Snapshot> tables) {
    return new NewTable(name, target, tables, staged);
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Column[] columns() {
    return staged == null ? new Column[0] : CatalogV2Util.structTypeToV2Columns(struct(), false);
  }

  private StructType struct() {
    return (StructType) DataType.fromJson(target.schema());
  }

  /** A column that is written anew stays a vector or a blob, if its type still allows. */
  private StructType inherit(StructType columns) {
    StructType previous = struct();
    StructField[] fields = columns.fields().clone();
    for (int i = 0; i < fields.length; i++) {
      StructField field = fields[i];
      if (previous.getFieldIndex(field.name()).isDefined()) {
        MetadataBuilder both = new MetadataBuilder();
        Metadata old = previous.apply(field.name()).metadata();
        INHERITED.stream().filter(old::contains).forEach(key -> inherit(key, old, both));
        both.withMetadata(field.metadata());
        fields[i] = new StructField(field.name(), field.dataType(), true, both.build());
      }
    }
    return new StructType(fields);
  }

  private static void inherit(String key, Metadata from, MetadataBuilder to) {
    to.putString(key, from.map().apply(key).toString());
  }

  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(
        TableCapability.BATCH_WRITE, TableCapability.TRUNCATE, TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    Map<String, String> settings = info.options().asCaseSensitiveMap();
    LanceWrite write =
        staged == null
            ? new LanceWrite(
                target.withSchema(inherit(info.schema().asNullable())),
                info.schema(),
                settings,
                sources,
                LanceWrite::commit)
            : new LanceWrite(
                target,
                info.schema(),
                settings,
                sources,
                (job, fragments) -> staged.add(new Finished(job, fragments)));
    // The target's mode already says whether rows are replaced.
    return new SupportsTruncate() {
      @Override
      public WriteBuilder truncate() {
        return this;
      }

      @Override
      public Write build() {
        return write;
      }
    };
  }

  @Override
  public void commitStagedChanges() {
    Finished finished =
        staged.isEmpty()
            ? new Finished(new WriteJob(target, target.schema(), Map.of(), sources), List.of())
            : staged.remove(0);
    LanceWrite.commit(finished.job(), finished.fragments());
  }

  @Override
  public void abortStagedChanges() {
    staged.forEach(finished -> LanceWrite.discard(finished.job(), finished.fragments()));
    staged.clear();
  }

  @Override
  public String toString() {
    return name;
  }
}
