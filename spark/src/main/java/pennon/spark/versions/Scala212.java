package pennon.spark.versions;

import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.SortOrder;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;

/**
 * Methods that return a {@code Seq}, as Scala 2.12 declares them. For a class that implements them
 * as 2.13 does, the compiler then adds these forms too.
 */
interface Scala212 {
  interface Tree<T> {
    scala.collection.Seq<T> children();
  }

  interface Plan<T> extends Tree<T> {
    scala.collection.Seq<Attribute> output();
  }

  interface Ordered {
    scala.collection.Seq<SortOrder> outputOrdering();
  }

  interface Command extends Plan<LogicalPlan> {
    scala.collection.Seq<Row> run(SparkSession session);

    scala.collection.Seq<scala.Enumeration.Value> nodePatterns();
  }
}
