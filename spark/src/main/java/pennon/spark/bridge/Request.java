package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.util.List;
import java.util.Map;

/**
 * All that the driver can ask of a table or a namespace. {@code request.rs} has a variant of the
 * same name and fields for each record.
 *
 * @param <R> the reply
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface Request<R> {
  /** The reply is null if no table is there. */
  record DescribeTable(Location location, VersionChoice at)
      implements Request<Snapshot.Description> {}

  /** Whether a filter fits the table's stored types. */
  record AcceptsFilter(Snapshot snapshot, Condition filter) implements Request<Boolean> {}

  /** The fragments that may hold matching rows. */
  record PlanScan(ScanQuery query) implements Request<List<FragmentSize>> {}

  record DeleteWhere(Snapshot snapshot, Condition filter) implements Request<Void> {}

  /** The reply is a struct, in Spark's JSON, of the columns that the search adds. */
  record DescribeSearch(SearchQuery query) implements Request<String> {}

  /** Where a stream's next batch ends. */
  record AdvanceStream(Location location, StreamPosition from, StreamPosition.Limits limits)
      implements Request<StreamPosition> {}

  record PlanStream(Location location, StreamPosition from, StreamPosition to)
      implements Request<List<StreamPosition.Appended>> {}

  record PlanStatement(Snapshot snapshot, Statement statement, int cores)
      implements Request<Statement.Work> {}

  /** The one request that executors make. */
  record RunTask(Snapshot snapshot, String task) implements Request<String> {}

  /** The reply is the statement's rows. */
  record FinishStatement(Snapshot snapshot, Statement statement, String plan, List<String> results)
      implements Request<List<Map<String, Object>>> {}

  /** One commit. A property whose value is null is removed. */
  record AlterTable(Snapshot snapshot, List<ColumnChange> columns, Map<String, String> properties)
      implements Request<Void> {}

  /** Refuses a table that cannot be made. {@code schema} is in Spark's JSON. */
  record CheckSchema(String schema, Map<String, String> properties) implements Request<Void> {}

  /** Refuses wrong options and columns before any task starts. */
  record CheckWrite(WriteJob job) implements Request<Void> {}

  /** {@code epoch} is null but in a stream. */
  record CommitWrite(WriteJob job, List<String> results, WriteJob.Epoch epoch)
      implements Request<Void> {}

  /** Removes the files of tasks that will not be committed. */
  record DiscardWrite(WriteJob job, List<String> results) implements Request<Void> {}

  record LocateTable(NamespaceConnection connection, List<String> id)
      implements Request<Location> {}

  /** Gives a place to a table that is about to be created. */
  record DeclareTable(NamespaceConnection connection, List<String> id)
      implements Request<Location> {}

  record ListTables(NamespaceConnection connection, List<String> id)
      implements Request<List<String>> {}

  record DropTable(NamespaceConnection connection, List<String> id) implements Request<Void> {}

  record RenameTable(NamespaceConnection connection, List<String> id, List<String> to)
      implements Request<Void> {}

  record ListNamespaces(NamespaceConnection connection, List<String> id)
      implements Request<List<String>> {}

  record NamespaceExists(NamespaceConnection connection, List<String> id)
      implements Request<Boolean> {}

  /** The reply is its properties. */
  record DescribeNamespace(NamespaceConnection connection, List<String> id)
      implements Request<Map<String, String>> {}

  record CreateNamespace(
      NamespaceConnection connection, List<String> id, Map<String, String> properties)
      implements Request<Void> {}

  record DropNamespace(NamespaceConnection connection, List<String> id) implements Request<Void> {}
}
