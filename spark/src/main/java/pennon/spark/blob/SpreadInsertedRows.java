package pennon.spark.blob;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.expressions.Murmur3Hash;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.WriteDelta;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.types.AtomicType;
import pennon.spark.read.RowNumber;
import pennon.spark.versions.Members;
import pennon.spark.versions.Trees;
import pennon.spark.write.RowChange;

/**
 * A MERGE into a table with blobs gives each fragment's rows to one task. The rows that it inserts
 * have no fragment, and would all go to the same; this shares them out by their values.
 */
final class SpreadInsertedRows extends Rule<LogicalPlan> {
  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    boolean isOurs =
        plan instanceof WriteDelta write
            && write.operation() instanceof RowChange change
            && change.inPlace();
    return isOurs ? plan.mapChildren(SpreadInsertedRows::spread) : plan;
  }

  private static LogicalPlan spread(LogicalPlan rows) {
    List<Attribute> all = Trees.output(rows);
    List<Attribute> values =
        all.stream()
            .filter(
                it ->
                    it.dataType() instanceof AtomicType
                        && !it.dataType().typeName().equals("variant"))
            .toList();
    Expression hash = Members.make(Murmur3Hash.class, values, 42);
    List<NamedExpression> columns = new ArrayList<>(all);
    columns.replaceAll(
        it ->
            it instanceof Attribute own && own.name().equals(RowNumber.FRAGMENT.name())
                ? Trees.alias(new If(new IsNull(own), hash, own), own.name(), own.metadata())
                : it);
    return Trees.project(columns, rows);
  }
}
