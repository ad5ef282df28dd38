package pennon.spark.blob;

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.Union;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.BlobMode;

/**
 * Lets a blob column take bytes, a URI or another table's blob. The table's blob columns are given
 * the types that the query has for them, and Spark then fits the rest as for any table.
 */
final class AcceptBlobForms extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof V2WriteCommand write
        && write.query().resolved()
        && write.table() instanceof DataSourceV2Relation relation
        && relation.table() instanceof LanceTable table
        && table.writeInput().columns() == null) {
      var columns =
          (StructType)
              accept(table.description().struct(), write.query().schema(), write.isByName());
      return (LogicalPlan)
          write.withNewTable(
              DataSourceV2Relation.create(
                  table.taking(columns),
                  relation.catalog(),
                  relation.identifier(),
                  relation.options(),
                  relation.timeTravelSpec()));
    }
    // One statement can hold several inserts.
    return plan instanceof Union ? plan.mapChildren(this::apply) : plan;
  }

  /** {@code given} is null for a column that the query leaves out. */
  private DataType accept(DataType stored, DataType given, boolean byName) {
    if (BlobMode.DESCRIPTOR.isForm(stored)) {
      boolean named = given instanceof StringType || given instanceof StructType;
      return named ? given.asNullable() : DataTypes.BinaryType;
    }
    if (stored instanceof ArrayType array) {
      DataType item = given instanceof ArrayType other ? other.elementType() : null;
      return new ArrayType(accept(array.elementType(), item, byName), array.containsNull());
    }
    if (stored instanceof MapType map) {
      DataType value = given instanceof MapType other ? other.valueType() : null;
      return new MapType(
          map.keyType(), accept(map.valueType(), value, byName), map.valueContainsNull());
    }
    if (stored instanceof StructType struct) {
      StructField[] fields = struct.fields().clone();
      for (int i = 0; i < fields.length; i++) {
        StructField field = fields[i];
        DataType type = accept(field.dataType(), match(given, field.name(), i, byName), byName);
        fields[i] = new StructField(field.name(), type, field.nullable(), field.metadata());
      }
      return new StructType(fields);
    }
    return stored;
  }

  private DataType match(DataType given, String name, int position, boolean byName) {
    StructField[] fields = given instanceof StructType s ? s.fields() : new StructField[0];
    for (int i = 0; i < fields.length; i++) {
      if (byName ? (Boolean) conf().resolver().apply(fields[i].name(), name) : i == position) {
        return fields[i].dataType();
      }
    }
    return null;
  }
}
