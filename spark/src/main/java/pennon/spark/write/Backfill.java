package pennon.spark.write;

import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructType;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.WriteTarget;

/**
 * Where the rows of a backfill go. Each has an address, its fragment's id and a struct of new
 * values.
 *
 * @param sources all the tables that its query reads
 */
public record Backfill(String name, Snapshot base, boolean adds, List<Snapshot> sources)
    implements WritableTable {
  @Override
  public WritableTable copyingFrom(List<Snapshot> tables) {
    return this;
  }

  @Override
  public StructType struct() {
    return new StructType();
  }

  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(TableCapability.BATCH_WRITE, TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    var target =
        new WriteTarget(base.location(), new WriteTarget.Mode.Backfill(adds), base, null, Map.of());
    var values = (StructType) info.schema().fields()[2].dataType();
    return new WriteBuilder() {
      @Override
      public Write build() {
        return new EditWrite(LanceWrite.job(target, values, info.options(), sources), true);
      }
    };
  }
}
