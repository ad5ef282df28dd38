package pennon.spark;

import java.util.List;

/** What Scala gives a case class, by which Spark copies and compares the nodes of its trees. */
interface Parts extends scala.Product {
  /** The arguments of the constructor. */
  List<Object> parts();

  @Override
  default int productArity() {
    return parts().size();
  }

  @Override
  default Object productElement(int index) {
    return parts().get(index);
  }

  @Override
  default boolean canEqual(Object other) {
    return getClass().isInstance(other);
  }

  default boolean hasSameParts(Object other) {
    return canEqual(other) && parts().equals(((Parts) other).parts());
  }
}
