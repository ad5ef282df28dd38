package pennon.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** The changes of one ALTER TABLE, which are one commit. */
record TableChanges(
    Snapshot snapshot,
    List<Added> add,
    List<Altered> alter,
    List<List<String>> drop,
    List<Commented> comment,
    Map<String, String> properties) {

  /** {@code field} is a struct of the one new field, in Spark's JSON. */
  record Added(List<String> parent, String field) {}

  record Altered(List<String> path, String name, Boolean nullable) {}

  record Commented(List<String> path, String comment) {}

  static void apply(Snapshot.Description table, TableChange[] changes) {
    var all =
        new TableChanges(
            table.snapshot(),
            new ArrayList<>(),
            new ArrayList<>(),
            new ArrayList<>(),
            new ArrayList<>(),
            new HashMap<>());
    for (TableChange change : changes) {
      all.take(change, table.struct());
    }
    Native.call("alter", all);
  }

  private void take(TableChange change, StructType schema) {
    if (change instanceof TableChange.AddColumn c) {
      add.add(added(c));
    } else if (change instanceof TableChange.RenameColumn c) {
      alter.add(new Altered(List.of(c.fieldNames()), c.newName(), null));
    } else if (change instanceof TableChange.UpdateColumnNullability c) {
      alter.add(new Altered(List.of(c.fieldNames()), null, c.nullable()));
    } else if (change instanceof TableChange.UpdateColumnComment c) {
      comment.add(new Commented(List.of(c.fieldNames()), c.newComment()));
    } else if (change instanceof TableChange.DeleteColumn c) {
      drop.add(List.of(c.fieldNames()));
    } else if (change instanceof TableChange.SetProperty c) {
      if (c.property().equals(TableCatalog.PROP_LOCATION)) {
        throw PennonException.unsupported("the namespace decides a table's location");
      }
      properties.put(c.property(), c.value());
    } else if (change instanceof TableChange.RemoveProperty c) {
      properties.put(c.property(), null);
    } else {
      throw PennonException.unsupported(
          "ALTER TABLE with " + change.getClass().getSimpleName() + " is not supported");
    }
  }

  private static Added added(TableChange.AddColumn column) {
    if (column.position() != null) {
      throw PennonException.unsupported("new columns go last; leave out FIRST and AFTER");
    }
    List<String> path = List.of(column.fieldNames());
    StructField field =
        DataTypes.createStructField(
            path.get(path.size() - 1), column.dataType(), column.isNullable());
    field = column.comment() == null ? field : field.withComment(column.comment());
    return new Added(path.subList(0, path.size() - 1), new StructType().add(field).json());
  }
}
