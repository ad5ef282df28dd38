package pennon.spark.sql;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.StructType;
import pennon.spark.PennonException;
import pennon.spark.bridge.Statement;
import pennon.spark.bridge.VersionChoice;

/** Reads the statements that Spark's SQL lacks, in lance-spark's syntax. */
final class Grammar {
  private final Words words;
  private final ParserInterface spark;
  private String table;

  Grammar(String sql, ParserInterface spark) {
    words = new Words(sql);
    this.spark = spark;
  }

  /** The table that the statement names, once that has been read. */
  String table() {
    return table;
  }

  /** Empty if it does not begin like one of these. */
  Optional<LogicalPlan> parse() {
    LogicalPlan command = command();
    if (command != null) {
      words.finish();
    }
    return Optional.ofNullable(command);
  }

  private LogicalPlan command() {
    if (words.accept("OPTIMIZE")) {
      table = words.table();
      return upkeep(
          new Statement.Optimize(options()),
          "fragments_removed, fragments_added, files_removed, files_added");
    } else if (words.accept("VACUUM")) {
      table = words.table();
      return upkeep(
          new Statement.Vacuum(options()),
          "bytes_removed, old_versions, data_files_removed, transaction_files_removed, index_files_removed, deletion_files_removed");
    } else if (words.accept("DESCRIBE HISTORY")
        || words.accept("DESC HISTORY")
        || shows("HISTORY", "VERSIONS")) {
      table = words.table();
      return upkeep(
          new Statement.ShowHistory(),
          "version, timestamp TIMESTAMP, operation STRING, rows, message STRING");
    } else if (shows("INDEXES", "INDEX")) {
      table = words.table();
      return upkeep(
          new Statement.ShowIndexes(),
          "name STRING, fields ARRAY<STRING>, index_type STRING, num_indexed_fragments, num_indexed_rows, num_unindexed_fragments, num_unindexed_rows, indexed_percent DOUBLE, num_segments, size_bytes");
    } else if (shows("TAGS", "TAG")) {
      table = words.table();
      return upkeep(
          new Statement.ShowTags(),
          "name STRING, branch STRING, version, created_at, updated_at, manifest_size INT");
    } else if (shows("BRANCHES", "BRANCH")) {
      table = words.table();
      return upkeep(
          new Statement.ShowBranches(),
          "name STRING, parent_branch STRING, parent_version, created_at, manifest_size INT");
    } else if (words.accept("ALTER TABLE")) {
      table = words.table();
      return alteration();
    }
    return null;
  }

  private boolean shows(String... nouns) {
    return Stream.of(nouns)
        .anyMatch(it -> words.accept("SHOW " + it + " FROM") || words.accept("SHOW " + it + " IN"));
  }

  private LogicalPlan alteration() {
    if (words.accept("CREATE INDEX")) {
      String name = words.name();
      words.expect("USING");
      String method = words.name();
      words.expect("(");
      List<String> path = words.names(".");
      if (!words.accept(")")) {
        throw words.unexpected("), as an index is of one column");
      }
      return upkeep(
          new Statement.CreateIndex(name, method, path, options()),
          "fragments_indexed, index_name STRING");
    } else if (words.accept("REFRESH INDEX")) {
      return upkeep(
          new Statement.RefreshIndex(words.name(), options()),
          "fragments_indexed, segments_added, index_name STRING");
    } else if (words.accept("OPTIMIZE INDEX")) {
      return upkeep(
          new Statement.RefreshIndex(words.name(), options()),
          "index_name STRING, fragments_indexed, segments_before, segments_after");
    } else if (words.accept("CREATE TAG")) {
      return named(
          "IF NOT EXISTS", (name, lenient) -> new Statement.CreateTag(name, version(), lenient));
    } else if (words.accept("CREATE BRANCH")) {
      return named(
          "IF NOT EXISTS", (name, lenient) -> new Statement.CreateBranch(name, version(), lenient));
    } else if (words.accept("DROP INDEX")) {
      return named("IF EXISTS", Statement.DropIndex::new);
    } else if (words.accept("DROP TAG")) {
      return named("IF EXISTS", Statement.DropTag::new);
    } else if (words.accept("DROP BRANCH")) {
      return named("IF EXISTS", Statement.DropBranch::new);
    } else if (words.accept("UPDATE COLUMNS")) {
      return backfill(false);
    }
    // Spark's own has a type after the first name.
    boolean adds =
        words.accept("ADD COLUMNS")
            && words.hasName()
            && List.of(",", "FROM").contains(words.peek(1).toUpperCase(Locale.ROOT));
    return adds ? backfill(true) : null;
  }

  private LogicalPlan named(String leniency, BiFunction<String, Boolean, Statement> statement) {
    boolean lenient = words.accept(leniency);
    return upkeep(statement.apply(words.name(), lenient), "name STRING");
  }

  private LogicalPlan backfill(boolean adds) {
    List<String> columns = words.names(",");
    words.expect("FROM");
    return new BackfillCommand(table, columns, words.table(), adds);
  }

  private VersionChoice version() {
    if (!words.accept("AS OF")) {
      return new VersionChoice.Latest();
    } else if (words.accept("TAG")) {
      return new VersionChoice.Tag(words.name());
    } else if (words.accept("BRANCH")) {
      return new VersionChoice.Branch(
          words.name(), words.accept("VERSION") ? number() : new VersionChoice.Latest());
    }
    words.expect("VERSION");
    return number();
  }

  private VersionChoice number() {
    if (!words.peek(0).matches("[0-9]{1,18}")) {
      throw words.unexpected("the number of a version");
    }
    return VersionChoice.numberOrTag(words.take());
  }

  private Map<String, String> options() {
    Map<String, String> options = new TreeMap<>();
    if (words.accept("WITH (") && !words.accept(")")) {
      do {
        String key = words.name().toLowerCase(Locale.ROOT);
        words.expect("=");
        if (options.put(key, words.constant(spark)) != null) {
          throw PennonException.invalid("the option " + key + " is given twice");
        }
      } while (words.accept(","));
      words.expect(")");
    }
    return options;
  }

  /** A column whose type is not given is a BIGINT. */
  private LogicalPlan upkeep(Statement statement, String columns) {
    String typed =
        Stream.of(columns.split(", "))
            .map(it -> it.contains(" ") ? it : it + " BIGINT")
            .map(it -> it.replaceFirst("\\w+", "`$0`"))
            .collect(Collectors.joining(", "));
    return new UpkeepCommand(table, statement, StructType.fromDDL(typed));
  }
}
