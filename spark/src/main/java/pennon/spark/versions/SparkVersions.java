package pennon.spark.versions;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Pattern;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.connector.catalog.Column;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.columnar.InMemoryRelation;
import org.apache.spark.sql.types.Metadata;
import org.apache.spark.sql.types.MetadataBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;

/** The versions of Spark that the connector runs on, and what only some of them have. */
public final class SparkVersions {
  /** {@code pennon/spark.py} has the same list. */
  private static final List<String> SUPPORTED = List.of("3.5", "4.0", "4.1", "4.2", "4.3");

  private SparkVersions() {}

  public static void check() {
    String version = org.apache.spark.package$.MODULE$.SPARK_VERSION();
    if (SUPPORTED.stream().noneMatch(known -> version.startsWith(known + "."))) {
      throw new UnsupportedOperationException(
          "Pennon's connector runs on Spark "
              + String.join(", ", SUPPORTED)
              + ", and this is Spark "
              + version);
    }
  }

  /**
   * Whether a DataFrame is being saved or streamed out. Before 4.3, Spark loads a table for that
   * just as for a read.
   */
  public static boolean isSaving() {
    Pattern writers =
        Pattern.compile(
            "org\\.apache\\.spark\\.sql\\.(classic\\.|streaming\\.)?Data(Frame|Stream)Writer");
    return StackWalker.getInstance()
        .walk(frames -> frames.anyMatch(frame -> writers.matcher(frame.getClassName()).matches()));
  }

  /** By name, as the older versions lack some. */
  public static Optional<TableCapability> capability(String name) {
    return Arrays.stream(TableCapability.values()).filter(it -> it.name().equals(name)).findAny();
  }

  public static Column[] columns(StructType fields) {
    Function<StructField, Column> column =
        field -> {
          Metadata rest =
              new MetadataBuilder().withMetadata(field.metadata()).remove("comment").build();
          return Column.create(
              field.name(),
              field.dataType(),
              field.nullable(),
              field.getComment().getOrElse(() -> null),
              rest.equals(Metadata.empty()) ? null : rest.json());
        };
    return Arrays.stream(fields.fields()).map(column).toArray(Column[]::new);
  }

  /** The parameter of a write that has its table, or a relation of that. */
  public static String targetName(LogicalPlan write) {
    return Members.parameters(write).contains("table") ? "table" : "relation";
  }

  /**
   * What a cache was made from. Spark 3.5 keeps only its physical plan, which may not lead back.
   */
  public static Optional<LogicalPlan> planOf(InMemoryRelation cache) {
    return Members.has(cache.cacheBuilder(), "logicalPlan")
        ? Optional.of(Members.get(cache.cacheBuilder(), "logicalPlan"))
        : Optional.ofNullable(cache.cachedPlan().logicalLink().getOrElse(() -> null));
  }

  /** Analyses a command and carries it out. */
  public static void execute(SparkSession session, LogicalPlan command) {
    Object execution = Members.call(session.sessionState(), "executePlan", command);
    ((QueryExecution) execution).assertCommandExecuted();
  }
}
