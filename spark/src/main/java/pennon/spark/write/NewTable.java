package pennon.spark.write;

import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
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
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteJob;
import pennon.spark.bridge.WriteTarget;

/**
 * A table whose columns come with its rows: one to be created, or replaced. Its columns and rows
 * are committed together, so a job that fails leaves nothing, or the table as it was.
 */
public final class NewTable implements WritableTable, StagedTable {
  /** A finished job that waits for Spark to commit the staged table. */
  private record Finished(WriteJob job, List<String> results) {}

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

  /** For a DataFrame that is saved to a path, in place of the table that is there, if one is. */
  public static NewTable saved(
      String name, Location location, Optional<Snapshot.Description> found) {
    Snapshot base = found.map(Snapshot.Description::snapshot).orElse(null);
    String columns = found.map(Snapshot.Description::struct).orElse(new StructType()).json();
    return new NewTable(
        name,
        new WriteTarget(location, new WriteTarget.Mode.Append(), base, columns, Map.of()),
        List.of(),
        null);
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
  public StructType struct() {
    return staged == null ? new StructType() : declared();
  }

  private StructType declared() {
    return (StructType) DataType.fromJson(target.schema());
  }

  /** A column that is written anew stays a vector or a blob, if its type still allows. */
  private StructType inherit(StructType columns) {
    StructType previous = declared();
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
    Object value = from.map().get(key).get();
    to.putString(key, value.toString());
  }

  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(
        TableCapability.BATCH_WRITE,
        TableCapability.STREAMING_WRITE,
        TableCapability.TRUNCATE,
        TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new SupportsTruncate() {
      private WriteTarget own =
          staged == null ? target.withSchema(inherit(info.schema().asNullable())) : target;

      /** The mode of a staged table already says whether it replaces one. */
      @Override
      public WriteBuilder truncate() {
        own = staged == null ? own.withMode(new WriteTarget.Mode.Overwrite()) : own;
        return this;
      }

      @Override
      public Write build() {
        return staged == null
            ? LanceWrite.of(own, info, sources)
            : new LanceWrite(
                LanceWrite.job(own, info.schema(), info.options(), sources),
                null,
                (job, results) -> staged.add(new Finished(job, results)));
      }
    };
  }

  @Override
  public void commitStagedChanges() {
    Finished finished =
        staged.isEmpty()
            ? new Finished(new WriteJob(target, target.schema(), Map.of(), sources), List.of())
            : staged.remove(0);
    LanceWrite.commit(finished.job(), finished.results());
  }

  @Override
  public void abortStagedChanges() {
    staged.forEach(finished -> LanceWrite.discard(finished.job(), finished.results()));
    staged.clear();
  }

  @Override
  public String toString() {
    return name;
  }
}
