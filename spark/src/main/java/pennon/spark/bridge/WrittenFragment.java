package pennon.spark.bridge;

import java.io.Serializable;

/**
 * A task's fragment on its way to the driver. Only Rust looks into it.
 *
 * @param bytes each from 0 to 255, as Rust has them
 */
public record WrittenFragment(short[] bytes) implements Serializable {}
