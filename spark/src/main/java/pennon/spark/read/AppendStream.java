package pennon.spark.read;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.connector.read.streaming.MicroBatchStream;
import org.apache.spark.sql.connector.read.streaming.Offset;
import org.apache.spark.sql.connector.read.streaming.ReadLimit;
import org.apache.spark.sql.connector.read.streaming.SupportsTriggerAvailableNow;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import pennon.spark.bridge.Location;
import pennon.spark.bridge.Native;
import pennon.spark.bridge.NativeReader;
import pennon.spark.bridge.Request;
import pennon.spark.bridge.ScanQuery;
import pennon.spark.bridge.Snapshot;
import pennon.spark.bridge.StreamPosition;
import pennon.spark.bridge.VersionChoice;

/** A table as a stream: its rows as they are, and then those that each version appends. */
final class AppendStream implements MicroBatchStream, SupportsTriggerAvailableNow {
  private static final class VersionOffset extends Offset {
    private final StreamPosition position;

    VersionOffset(StreamPosition position) {
      this.position = position;
    }

    @Override
    public String json() {
      return position.json();
    }
  }

  private final ScanQuery query;
  private final Location location;
  private final Map<String, Integer> ids;
  private final StreamPosition start;
  private StreamPosition.Limits limits;

  AppendStream(ScanQuery query, Map<String, Integer> ids, CaseInsensitiveStringMap options) {
    this.query = query;
    this.ids = ids;
    location = query.snapshot().location();
    TableOptions.checkStream(options);
    long first = TableOptions.positive(options, TableOptions.STARTING_VERSION, 0);
    start = new StreamPosition(first == 0 ? null : first - 1, null);
    limits =
        new StreamPosition.Limits(
            null,
            TableOptions.positive(options, TableOptions.MOST_VERSIONS, 1000),
            options.getBoolean(TableOptions.SKIP_CHANGES, false));
  }

  private static StreamPosition position(Offset offset) {
    return StreamPosition.parse(offset.json());
  }

  @Override
  public Offset initialOffset() {
    return new VersionOffset(start);
  }

  @Override
  public Offset deserializeOffset(String json) {
    return new VersionOffset(StreamPosition.parse(json));
  }

  @Override
  public void prepareForTriggerAvailableNow() {
    Long last =
        Snapshot.describe(location, new VersionChoice.Latest())
            .map(it -> it.snapshot().version())
            .orElse(null);
    limits = new StreamPosition.Limits(last, limits.mostVersions(), limits.skipChanges());
  }

  @Override
  public Offset latestOffset(Offset from, ReadLimit limit) {
    return new VersionOffset(
        Native.call(new Request.AdvanceStream(location, position(from), limits)));
  }

  @Override
  public Offset latestOffset() {
    throw new IllegalStateException("Spark gives a stream that limits its batches their start");
  }

  @Override
  public InputPartition[] planInputPartitions(Offset from, Offset to) {
    var versions = Native.call(new Request.PlanStream(location, position(from), position(to)));
    long bytes =
        TaskShares.bytesPerTask(versions.stream().flatMap(it -> it.fragments().stream()).toList());
    List<InputPartition> tasks = new ArrayList<>();
    for (StreamPosition.Appended version : versions) {
      var other = new NativeReader.OtherVersion(version.snapshot(), ids);
      TaskShares.share(version.fragments(), bytes)
          .forEach(ranges -> tasks.add(new LanceReader.Task(other, ranges)));
    }
    return tasks.toArray(InputPartition[]::new);
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return new LanceReader.Factory(query);
  }

  @Override
  public void commit(Offset end) {}

  @Override
  public void stop() {}

  @Override
  public String toString() {
    return "Pennon " + location;
  }
}
