package pennon.spark.write;

import java.util.List;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import pennon.spark.bridge.Snapshot;
import pennon.spark.versions.StructTable;

/** A table that Pennon writes to, whether or not it exists yet. */
public interface WritableTable extends SupportsWrite, StructTable {
  /** The same table, able to fetch the blobs that references into these tables name. */
  WritableTable copyingFrom(List<Snapshot> sources);
}
