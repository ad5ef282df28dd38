package pennon.spark.catalog;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.bridge.ColumnChange;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;

/** Gathers Spark's changes of one ALTER TABLE, which are one commit. */
final class TableChanges {
  private final List<ColumnChange> columns = new ArrayList<>();
  private final Map<String, String> properties = new HashMap<>();

  private TableChanges() {}

  static void apply(Snapshot table, TableChange[] changes) {
    var all = new TableChanges();
    for (TableChange change : changes) {
      all.take(change);
    }
    Native.call(new Request.AlterTable(table, all.columns, all.properties));
  }

  private void take(TableChange change) {
    if (change instanceof TableChange.AddColumn c) {
      columns.add(added(c));
    } else if (change instanceof TableChange.RenameColumn c) {
      columns.add(new ColumnChange.Rename(List.of(c.fieldNames()), c.newName()));
    } else if (change instanceof TableChange.UpdateColumnNullability c) {
      columns.add(new ColumnChange.SetNullable(List.of(c.fieldNames()), c.nullable()));
    } else if (change instanceof TableChange.UpdateColumnComment c) {
      columns.add(new ColumnChange.SetComment(List.of(c.fieldNames()), c.newComment()));
    } else if (change instanceof TableChange.UpdateColumnType c) {
      columns.add(
          new ColumnChange.SetType(
              List.of(c.fieldNames()), new StructType().add("value", c.newDataType()).json()));
    } else if (change instanceof TableChange.DeleteColumn c) {
      columns.add(new ColumnChange.Drop(List.of(c.fieldNames())));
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

  private static ColumnChange.Add added(TableChange.AddColumn column) {
    if (column.position() != null) {
      throw PennonException.unsupported("new columns go last; leave out FIRST and AFTER");
    }
    List<String> path = List.of(column.fieldNames());
    StructField field =
        DataTypes.createStructField(
            path.get(path.size() - 1), column.dataType(), column.isNullable());
    field = column.comment() == null ? field : field.withComment(column.comment());
    return new ColumnChange.Add(
        path.subList(0, path.size() - 1), new StructType().add(field).json());
  }
}
