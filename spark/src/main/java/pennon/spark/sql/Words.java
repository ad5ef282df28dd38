package pennon.spark.sql;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.antlr.v4.runtime.CharStreams;
import org.antlr.v4.runtime.Token;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.parser.ParseException;
import org.apache.spark.sql.catalyst.parser.ParserInterface;
import org.apache.spark.sql.catalyst.parser.SqlBaseLexer;
import org.apache.spark.sql.catalyst.parser.UpperCaseCharStream;
import pennon.spark.PennonException;

/** The tokens of a statement, by Spark's own lexer, to be taken from left to right. */
final class Words {
  private final SqlBaseLexer lexer;
  private final List<Token> tokens = new ArrayList<>();
  private int next;

  Words(String sql) {
    lexer = new SqlBaseLexer(new UpperCaseCharStream(CharStreams.fromString(sql)));
    lexer.removeErrorListeners();
  }

  /** Null past the end. It reads no further than it must, as a statement may be huge. */
  Token token(int ahead) {
    while (tokens.size() <= next + ahead) {
      Token token = lexer.nextToken();
      if (token.getType() == Token.EOF) {
        return null;
      } else if (token.getChannel() == Token.DEFAULT_CHANNEL) {
        tokens.add(token);
      }
    }
    return tokens.get(next + ahead);
  }

  /** Empty past the end. */
  String peek(int ahead) {
    return token(ahead) == null ? "" : token(ahead).getText();
  }

  String take() {
    String text = peek(0);
    next += text.isEmpty() ? 0 : 1;
    return text;
  }

  /** Takes these words, in any case, if they all come next. */
  boolean accept(String phrase) {
    String[] words = phrase.split(" ");
    boolean found =
        IntStream.range(0, words.length).allMatch(i -> peek(i).equalsIgnoreCase(words[i]));
    next += found ? words.length : 0;
    return found;
  }

  void expect(String phrase) {
    if (!accept(phrase)) {
      throw unexpected(phrase);
    }
  }

  PennonException unexpected(String wanted) {
    String found =
        token(0) == null ? "the end" : peek(0) + " at character " + (token(0).getStartIndex() + 1);
    return PennonException.invalid("syntax error: expected " + wanted + ", and found " + found);
  }

  boolean hasName() {
    return peek(0).matches("(?sU)`.+`|\\w+");
  }

  String name() {
    if (!hasName()) {
      throw unexpected("a name");
    }
    String text = take();
    return text.startsWith("`") ? text.substring(1, text.length() - 1).replace("``", "`") : text;
  }

  List<String> names(String separator) {
    List<String> names = new ArrayList<>(List.of(name()));
    while (accept(separator)) {
      names.add(name());
    }
    return names;
  }

  /** A name of several parts, as SQL. */
  String table() {
    return names(".").stream().map(Words::quoted).collect(Collectors.joining("."));
  }

  static String quoted(String name) {
    return "`" + name.replace("`", "``") + "`";
  }

  /** A string, a number or a truth value, as text. */
  String constant(ParserInterface parser) {
    String text = (accept("-") ? "-" : "") + peek(0);
    try {
      if (parser.parseExpression(text) instanceof Literal literal && literal.value() != null) {
        take();
        return literal.value().toString();
      }
    } catch (ParseException e) {
      // Its message would be of a text that the user did not write.
    }
    throw unexpected("a string, a number, TRUE or FALSE");
  }

  void finish() {
    while (accept(";")) {}
    if (token(0) != null) {
      throw unexpected("the end of the statement");
    }
  }
}
