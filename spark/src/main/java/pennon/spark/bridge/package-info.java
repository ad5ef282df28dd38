/** Calls into the Rust library, and the values and Arrow arrays that cross with them. */
package pennon.spark.bridge;
