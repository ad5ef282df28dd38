package pennon.spark.sql;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.plans.logical.AppendData;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.OverwriteByExpression;
import org.apache.spark.sql.catalyst.plans.logical.V2WriteCommand;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.blob.BlobForms;
import pennon.spark.blob.BlobPlans;
import pennon.spark.catalog.LanceTable;
import pennon.spark.read.TableOptions;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;

/**
 * Gives a table the columns to which Spark then fits a write, as for any table: its own, with blobs
 * in the forms that the query has for them, and with the query's other columns if those are to be
 * added.
 */
final class FitWrites extends Rule<LogicalPlan> {
  FitWrites(SparkSession session) {
    LanceTable.fitWritesIn(session);
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    if (plan instanceof V2WriteCommand write
        && write.query().resolved()
        && write.table() instanceof DataSourceV2Relation relation
        && relation.table() instanceof LanceTable waiting
        && waiting.writeInput().columns() == null
        && !(waiting.isBeingSaved() && write instanceof OverwriteByExpression)) {
      Map<String, String> all = new HashMap<>(relation.options());
      Members.<scala.collection.immutable.Map<String, String>>get(write, "writeOptions")
          .foreach(entry -> all.put(entry._1().toLowerCase(Locale.ROOT), entry._2()));
      var options = new CaseInsensitiveStringMap(all);
      TableOptions.checkWrite(options);
      LanceTable table = waiting.loadedWith(options);
      StructType given = write.query().schema();
      var columns =
          (StructType) BlobForms.accept(table.description().struct(), given, write.isByName());
      if ("true".equalsIgnoreCase(options.get("mergeSchema"))) {
        columns = withNew(columns, given, write.isByName());
      }
      if (write instanceof AppendData
          && write.isByName()
          && conf().useNullsForMissingDefaultColumnValues()) {
        columns = withoutOmitted(columns, given);
      }
      return onto(write, relation, Trees.replacing(relation, table.taking(columns, null)));
    }
    return plan.analyzed() ? plan : plan.mapChildren(this::apply);
  }

  /** The writer makes the other columns null, which Spark 3.5 would not. */
  private static StructType withoutOmitted(StructType own, StructType given) {
    if (Stream.of(given.fields())
        .anyMatch(it -> BlobForms.match(own, it.name(), 0, true) == null)) {
      return own; // Spark's error should list them all.
    }
    return new StructType(
        Stream.of(own.fields())
            .filter(it -> !it.nullable() || BlobForms.match(given, it.name(), 0, true) != null)
            .toArray(StructField[]::new));
  }

  private static StructType withNew(StructType own, StructType given, boolean byName) {
    StructType all = own;
    for (int i = 0; i < given.size(); i++) {
      StructField field = given.fields()[i];
      if (BlobForms.match(own, field.name(), i, byName) == null) {
        all = all.add(field.name(), field.dataType().asNullable(), true, field.metadata());
      }
    }
    return all;
  }

  /** The condition of an overwrite may name the old relation's columns already. */
  private static LogicalPlan onto(
      V2WriteCommand write, DataSourceV2Relation old, DataSourceV2Relation relation) {
    Map<String, Attribute> byName = new HashMap<>();
    Trees.output(relation).forEach(column -> byName.put(column.name(), column));
    Map<ExprId, Attribute> columns = new HashMap<>();
    Trees.output(old)
        .forEach(
            column -> columns.put(column.exprId(), byName.getOrDefault(column.name(), column)));
    return ((LogicalPlan) write.withNewTable(relation))
        .mapExpressions(it -> BlobPlans.over(columns, it));
  }
}
