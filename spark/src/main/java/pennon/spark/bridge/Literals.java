package pennon.spark.bridge;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.io.Serializable;
import java.math.BigInteger;
import java.util.List;

/**
 * Exact values of one type, any of which may be null. They are lists and not arrays so that equal
 * scans are equal. {@code literals.rs} has a variant for each record.
 */
@JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.WRAPPER_OBJECT)
public sealed interface Literals extends Serializable {
  record Booleans(List<Boolean> values) implements Literals {}

  record Integers(List<Long> values) implements Literals {}

  record Floats(List<Integer> bits) implements Literals {}

  record Doubles(List<Long> bits) implements Literals {}

  record Decimals(List<BigInteger> unscaled, int precision, int scale) implements Literals {}

  record Strings(List<String> values) implements Literals {}

  record Binaries(List<String> hex) implements Literals {}

  /** Counted from 1970. */
  record Dates(List<Integer> days) implements Literals {}

  /** Counted from 1970, in UTC if the field that they meet has a zone. */
  record Timestamps(List<Long> micros) implements Literals {}
}
