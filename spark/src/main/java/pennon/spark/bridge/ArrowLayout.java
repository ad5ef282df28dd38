package pennon.spark.bridge;

import org.apache.spark.unsafe.Platform;

/**
 * The {@code ArrowArray} struct of the C Data Interface, on a 64-bit machine.
 *
 * <p>No {@code ArrowSchema} crosses, as each Spark type has one Arrow layout, which Rust converts
 * to and from: strings and binaries have 64-bit offsets, arrays and maps 32-bit ones, and decimals
 * 128 bits. Reading the struct here, without Arrow's Java library, leaves nothing to clash with
 * Spark's copy of it.
 */
final class ArrowLayout {
  static final int LENGTH = 0;
  static final int NULL_COUNT = 8;
  static final int OFFSET = 16;
  static final int BUFFER_COUNT = 24;
  static final int CHILD_COUNT = 32;
  static final int BUFFERS = 40;
  static final int CHILDREN = 48;
  static final int SIZE = 80;

  private ArrowLayout() {}

  static long get(long array, int member) {
    return Platform.getLong(null, array + member);
  }

  static void set(long array, int member, long value) {
    Platform.putLong(null, array + member, value);
  }

  /** 0 if the array has no such buffer. */
  static long buffer(long array, int index) {
    return index < get(array, BUFFER_COUNT) ? get(get(array, BUFFERS), 8 * index) : 0;
  }

  static long child(long array, int index) {
    return get(get(array, CHILDREN), 8 * index);
  }
}
