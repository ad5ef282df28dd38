package pennon.spark.sql;

import java.util.List;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.types.DataType;
import pennon.spark.versions.UnaryCall;

/**
 * Keeps a statement from counting as resolved while Spark resolves its parts. Public for Spark,
 * which copies it.
 */
public final class Unready extends UnaryCall {
  private static final long serialVersionUID = 1L;

  public Unready(Expression child) {
    super(child);
  }

  @Override
  public boolean resolved() {
    return false;
  }

  @Override
  public Object evaluate(Object value) {
    return value;
  }

  @Override
  public boolean nullable() {
    return child.nullable();
  }

  @Override
  public DataType dataType() {
    return child.dataType();
  }

  @Override
  public String sql() {
    return child.sql();
  }

  @Override
  protected Expression withChild(Expression other) {
    return new Unready(other);
  }

  @Override
  public List<Object> constructorArguments() {
    return List.of(child);
  }
}
