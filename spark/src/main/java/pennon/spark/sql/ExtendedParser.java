package pennon.spark.sql;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Locale;
import java.util.Set;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.internal.VariableSubstitution;
import pennon.spark.PennonException;
import pennon.spark.catalog.LanceTable;
import pennon.spark.catalog.NamedTables;
import pennon.spark.catalog.PathCatalog;
import pennon.spark.versions.Members;

/**
 * Stands before a session's parser, for {@code pennon.`path`} and the statements of {@link
 * Grammar}. It is a proxy, as each version of Spark has other methods.
 */
final class ExtendedParser implements InvocationHandler {
  private static final Pattern MAY_HAVE_PATH = Pattern.compile("(?i)\\bpennon\\s*\\.\\s*`");
  private static final Pattern PATH = Pattern.compile("(?s)`(.*[/\\\\].*|.*\\.lance)`");
  private static final Set<String> FIRST_WORDS =
      Set.of("ALTER", "DESC", "DESCRIBE", "OPTIMIZE", "SHOW", "VACUUM");

  private final SparkSession session;
  private final ParserInterface next;

  private ExtendedParser(SparkSession session, ParserInterface next) {
    this.session = session;
    this.next = next;
  }

  static ParserInterface around(SparkSession session, ParserInterface next) {
    Class<?>[] types = {ParserInterface.class};
    return (ParserInterface)
        Proxy.newProxyInstance(
            ParserInterface.class.getClassLoader(), types, new ExtendedParser(session, next));
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) {
    if (method.getName().startsWith("parse") && arguments[0] instanceof String sql) {
      arguments[0] = withPaths(sql);
      if (method.getName().startsWith("parsePlan")
          && FIRST_WORDS.contains(new Words(sql).take().toUpperCase(Locale.ROOT))) {
        return plan(
            withPaths(new VariableSubstitution().substitute(sql)),
            () -> Members.invoke(method, next, arguments));
      }
    }
    return Members.invoke(method, next, arguments);
  }

  /** Other formats have statements of the same words, which stay theirs for their own tables. */
  private LogicalPlan plan(String sql, Supplier<LogicalPlan> others) {
    var grammar = new Grammar(sql, next);
    LogicalPlan ours = null;
    PennonException mistake = null;
    try {
      ours = grammar.parse().orElse(null);
    } catch (PennonException e) {
      mistake = e;
    }
    if (ours == null && mistake == null) {
      return others.get();
    }
    try {
      LogicalPlan theirs = others.get();
      return ours != null && isLance(grammar.table()) ? ours : theirs;
    } catch (Exception e) {
      if (ours != null) {
        return ours;
      }
      // An ALTER TABLE may have gone wrong before it could be told from Spark's.
      if (grammar.table() == null && sql.stripLeading().regionMatches(true, 0, "ALTER", 0, 5)) {
        throw e;
      }
      throw mistake;
    }
  }

  private boolean isLance(String table) {
    try {
      return NamedTables.find(session, table).isPresent();
    } catch (Exception e) {
      return false; // Whoever has the statement will say what is wrong with its table.
    }
  }

  /** Puts the catalog of paths where {@code pennon} comes before one. */
  private String withPaths(String sql) {
    if (!MAY_HAVE_PATH.matcher(sql).find()) {
      return sql;
    }
    var text = new StringBuilder();
    var words = new Words(sql);
    int done = 0, donePoints = 0;
    for (String last = ""; words.token(0) != null; last = words.take()) {
      if (!last.equals(".")
          && words.peek(0).equalsIgnoreCase(LanceTable.PROVIDER)
          && words.peek(1).equals(".")
          && PATH.matcher(words.peek(2)).matches()) {
        int start = sql.offsetByCodePoints(done, words.token(0).getStartIndex() - donePoints);
        text.append(sql, done, start).append(PathCatalog.NAME);
        done = start + LanceTable.PROVIDER.length();
        donePoints = words.token(0).getStopIndex() + 1;
        PathCatalog.install(session.sessionState().conf());
      }
    }
    return text.append(sql, done, sql.length()).toString();
  }
}
