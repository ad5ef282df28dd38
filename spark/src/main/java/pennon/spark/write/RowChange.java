package pennon.spark.write;

import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.expressions.NamedReference;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.connector.write.DeltaWrite;
import org.apache.spark.sql.connector.write.DeltaWriteBuilder;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.RowLevelOperation;
import org.apache.spark.sql.connector.write.SupportsDelta;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteTarget;
import pennon.spark.read.RowNumber;

/**
 * An UPDATE, a MERGE, or a DELETE whose condition only Spark can evaluate.
 *
 * @param sources the tables from which blobs may be copied
 * @param inPlace whether updated rows may stay where they are, as they do to leave blobs alone
 */
public record RowChange(
    RowLevelOperation.Command command,
    SupportsRead table,
    WriteTarget target,
    List<Snapshot> sources,
    boolean inPlace)
    implements SupportsDelta {
  @Override
  public String description() {
    return "Pennon " + command + " " + table.name();
  }

  @Override
  public NamedReference[] rowId() {
    return new NamedReference[] {Expressions.column(RowNumber.ADDRESS.name())};
  }

  @Override
  public NamedReference[] requiredMetadataAttributes() {
    // A DELETE's condition can name only those that are asked for here.
    Stream<RowNumber> wanted =
        command == RowLevelOperation.Command.DELETE
            ? Stream.of(RowNumber.ID, RowNumber.FRAGMENT)
            : Stream.of(RowNumber.FRAGMENT).filter(it -> inPlace);
    return wanted.map(it -> Expressions.column(it.name())).toArray(NamedReference[]::new);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return table.newScanBuilder(options);
  }

  @Override
  public DeltaWriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    // A statement that names a metadata column has them all after the table's own.
    StructType rows =
        new StructType(
            Stream.of(info.schema().fields())
                .limit(table.columns().length)
                .toArray(StructField[]::new));
    return new DeltaWriteBuilder() {
      @Override
      public DeltaWrite build() {
        return new EditWrite(LanceWrite.job(target, rows, info.options(), sources), inPlace);
      }
    };
  }
}
