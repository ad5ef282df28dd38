package pennon.spark.sql;

import org.apache.spark.sql.SparkSessionExtensions;

/** Gives a session the parser, and the rules in the order in which they must run. */
public final class SqlExtensions {
  private SqlExtensions() {}

  public static void addTo(SparkSessionExtensions extensions) {
    extensions.injectParser(ExtendedParser::around);
    extensions.injectResolutionRule(RegisteredTables::new);
    extensions.injectResolutionRule(session -> new LoadWithOptions());
    extensions.injectResolutionRule(FitWrites::new);
    extensions.injectResolutionRule(session -> new FitAssignments());
  }
}
