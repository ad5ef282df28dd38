package pennon.spark.versions;

import java.util.List;

/** What Scala gives a case class, by which Spark copies and compares the nodes of its trees. */
public interface CaseClass extends scala.Product {
  List<Object> constructorArguments();

  @Override
  default int productArity() {
    return constructorArguments().size();
  }

  @Override
  default Object productElement(int index) {
    return constructorArguments().get(index);
  }

  @Override
  default boolean canEqual(Object other) {
    return getClass().isInstance(other);
  }

  default boolean hasSameArguments(Object other) {
    return canEqual(other)
        && constructorArguments().equals(((CaseClass) other).constructorArguments());
  }
}
