package pennon.spark.sql;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.Statement;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.NamedTables;
import pennon.spark.versions.DriverCommand;

/** Plans a statement, runs its tasks on the executors, and finishes it. */
final class UpkeepCommand extends DriverCommand {
  private static final long serialVersionUID = 1L;

  private record RunTask(Snapshot snapshot)
      implements org.apache.spark.api.java.function.Function<String, String> {
    @Override
    public String call(String task) {
      return Native.call(new Request.RunTask(snapshot, task));
    }
  }

  private final String name;
  private final Statement statement;
  private final StructType columns;

  UpkeepCommand(String name, Statement statement, StructType columns) {
    super(columns);
    this.name = name;
    this.statement = statement;
    this.columns = columns;
  }

  @Override
  protected List<Row> execute(SparkSession session) {
    LanceTable table = NamedTables.require(session, name);
    Snapshot snapshot = table.snapshot();
    Statement own =
        statement instanceof Statement.CreateIndex it
            ? new Statement.CreateIndex(
                it.name(), it.method(), spelt(table, it.path()), it.options())
            : statement;
    var context = JavaSparkContext.fromSparkContext(session.sparkContext());
    Statement.Work work =
        Native.call(
            new Request.PlanStatement(snapshot, own, Math.max(1, context.defaultParallelism())));
    List<String> results =
        work.tasks().isEmpty()
            ? List.of()
            : context
                .parallelize(work.tasks(), work.tasks().size())
                .map(new RunTask(snapshot))
                .collect();
    return Native.call(new Request.FinishStatement(snapshot, own, work.plan(), results)).stream()
        .map(this::row)
        .toList();
  }

  /** The path of a field, in the case that the table has. */
  private static List<String> spelt(LanceTable table, List<String> path) {
    List<String> own = new ArrayList<>();
    DataType type = table.struct();
    for (String name : path) {
      StructField field =
          type instanceof StructType struct
              ? NamedTables.column(table, List.of(struct.fields()), name)
              : null;
      own.add(field == null ? name : field.name());
      type = field == null ? null : field.dataType();
    }
    return own;
  }

  private Row row(Map<String, Object> values) {
    return RowFactory.create(
        Stream.of(columns.fields())
            .map(it -> value(values.get(it.name()), it.dataType()))
            .toArray());
  }

  private static Object value(Object json, DataType type) {
    if (!(json instanceof Number number)) {
      return json;
    }
    return switch (type.typeName()) {
      case "timestamp" -> Instant.EPOCH.plus(number.longValue(), ChronoUnit.MICROS);
      case "integer" -> (Object) number.intValue();
      case "double" -> (Object) number.doubleValue();
      default -> (Object) number.longValue();
    };
  }
}
