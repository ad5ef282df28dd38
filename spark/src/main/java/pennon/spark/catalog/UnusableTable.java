package pennon.spark.catalog;

import java.util.Set;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.versions.StructTable;

/** Stands for a table that is absent or does not open. Any use of it fails, with the reason. */
public record UnusableTable(String name, PennonException reason) implements StructTable {
  @Override
  public StructType struct() {
    return new StructType();
  }

  @Override
  public Set<TableCapability> capabilities() {
    throw reason;
  }

  @Override
  public String toString() {
    return name;
  }
}
